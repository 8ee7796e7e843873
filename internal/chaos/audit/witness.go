// Package audit judges a storm from outside: by every write that reached the
// hub's etcd, and by the SQL views. It shares no code with what it judges.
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
	// At is when the witness heard of it, which is a little after it happened.
	At      time.Time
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
	Status struct{ Compliant string }
}

// Witness follows etcd itself, which misses nothing when the API server restarts.
type Witness struct {
	mu      sync.Mutex
	changes []Change
	fault   error
}

// Watch follows an etcd from its first revision until ctx ends.
func Watch(ctx context.Context, etcd string) *Witness {
	w := &Witness{}
	go func() {
		err := w.follow(ctx, etcd)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.fault = err
	}()
	return w
}

func (w *Witness) follow(ctx context.Context, etcd string) error {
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
	for stream := json.NewDecoder(response.Body); ; {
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
			w.mu.Lock()
			w.changes = append(w.changes, change)
			w.mu.Unlock()
		}
	}
}

// Changes is every write so far, in etcd's order.
func (w *Witness) Changes() ([]Change, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.changes[:len(w.changes):len(w.changes)], w.fault
}
