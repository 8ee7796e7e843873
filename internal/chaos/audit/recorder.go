// Package audit checks a chaos run from outside. It compares every write that reached
// the hub's etcd, the Git history and what two webhooks saw with Refit's SQL views. It
// shares no code with Refit, so that one bug cannot be in both.
package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"time"
)

// Change is one write to the hub.
type Change struct {
	// At is when the recorder learned of it, which is a little after it happened.
	At time.Time
	// Deleted is set for a deletion. The object is then the last that was written.
	Deleted bool
	object
}

type object struct {
	Kind     string
	Metadata struct {
		Namespace, Name, UID string
		Labels               map[string]string
	}
	Spec struct {
		Version    string
		Template   struct{ Spec struct{ Version string } }
		Predicates []struct {
			RequiredClusterSelector struct {
				LabelSelector struct{ MatchLabels map[string]string }
			}
		}
	}
	Status struct {
		Compliant  string
		Conditions []condition
	}
}

type condition struct{ Type, Status string }

// Recorder collects the writes to a hub. It watches etcd directly, so it misses
// nothing when the API server restarts.
type Recorder struct {
	mu      sync.Mutex
	changes []Change
	err     error
}

// Record watches an etcd from its first revision until ctx ends.
func Record(ctx context.Context, etcd string) *Recorder {
	r := &Recorder{}
	go func() {
		err := r.follow(ctx, etcd)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.err = err
	}()
	return r
}

func (r *Recorder) follow(ctx context.Context, etcd string) error {
	body, err := json.Marshal(map[string]any{"create_request": map[string]any{
		"key": []byte("/registry/"), "range_end": []byte("/registry0"), "start_revision": 1}})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, etcd+"/v3/watch", bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }() // it was only read
	last := map[string]object{}
	stream := json.NewDecoder(response.Body)
	for {
		var reply struct {
			Result struct {
				Canceled bool
				Events   []struct {
					Type string
					KV   struct{ Key, Value []byte }
				}
			}
		}
		if err := stream.Decode(&reply); err != nil || reply.Result.Canceled {
			return errors.Join(errors.New("the watch on etcd ended"), err)
		}
		for _, event := range reply.Result.Events {
			change := Change{At: time.Now(), Deleted: event.Type == "DELETE"}
			if change.Deleted {
				change.object = last[string(event.KV.Key)]
			} else if json.Unmarshal(event.KV.Value, &change.object) != nil {
				continue // built-in kinds are stored as protobuf, and Refit writes none
			}
			last[string(event.KV.Key)] = change.object
			r.mu.Lock()
			r.changes = append(r.changes, change)
			r.mu.Unlock()
		}
	}
}

// Changes returns every write so far, in etcd's order, and an error if the watch has ended.
func (r *Recorder) Changes() ([]Change, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.changes[:len(r.changes):len(r.changes)], r.err
}
