package spec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation"
)

// maxRequestSize is the largest ad-hoc request that Refit reads, in bytes.
const maxRequestSize = 256 << 10

// request is an ad-hoc request: a Rollout with few fields, as one JSON object.
type request struct {
	// ID is a DNS label, which becomes the rollout's name.
	ID string `json:"id"`
	// Clusters names the clusters. It is required.
	Clusters []string `json:"clusters"`
	// Sources is as in a Rollout.
	Sources []string `json:"sources"`
	// Target is as in a Rollout.
	Target Target `json:"target"`
	// Actions is as in a Rollout.
	Actions Actions `json:"actions"`
	// MaxConcurrency is a Rollout's strategy.maxConcurrency. Default: 1.
	MaxConcurrency *Amount `json:"maxConcurrency"`
	// ChangeRef is as in a Rollout.
	ChangeRef string `json:"changeRef"`
	// Override is as in a Rollout.
	Override *Override `json:"override"`
}

// requestFields turns the path of a Rollout's field into the path of the request's.
var requestFields = strings.NewReplacer("spec.strategy.", "", "spec.", "")

// ParseRequest reads an ad-hoc request as the rollout that it asks for. Even with
// an error the rollout has the request's id as its name, if it had a usable one.
func ParseRequest(data []byte) (Document[Rollout], error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var head struct{ ID string }
	jsonErr := json.Unmarshal(data, &head)
	if len(validation.IsDNS1123Label(head.ID)) > 0 {
		head.ID = ""
	}
	document := NewDocument(KindRollout, head.ID, Rollout{})
	if len(data) > maxRequestSize {
		return document, fmt.Errorf("the request is %d bytes, and the limit is %d", len(data), maxRequestSize)
	}
	if syntax, broken := errors.AsType[*json.SyntaxError](jsonErr); broken {
		return document, fmt.Errorf("the request is not JSON: %w, at byte %d", syntax, syntax.Offset)
	}
	var objects []*yaml.Node
	faults := File{Data: data}.eachValue(func(value *yaml.Node) bool {
		objects = append(objects, value)
		return true
	})
	if len(faults) > 0 || len(objects) != 1 || !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return document, cmp.Or(faults.Err(), errors.New("the request must be one JSON object"))
	}
	var asked request
	d := newDecoder("")
	d.decode(objects[0], &asked, "spec")
	d.name("spec.id", asked.ID)
	if len(asked.Clusters) == 0 {
		d.fail("spec.clusters", "is required")
	}
	document.Spec = Rollout{Sources: asked.Sources, Clusters: asked.Clusters, Target: asked.Target, Actions: asked.Actions, ChangeRef: asked.ChangeRef,
		Override: asked.Override, Strategy: Strategy{MaxConcurrency: asked.MaxConcurrency}}
	document.Spec.check(d)
	if len(d.faults) == 0 {
		document.Metadata.Name = asked.ID
	}
	for i := range d.faults {
		d.faults[i].Field = requestFields.Replace(d.faults[i].Field)
	}
	return document, d.faults.Err()
}
