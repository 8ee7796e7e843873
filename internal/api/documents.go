package api

import (
	"context"
	"slices"
	"strings"

	"github.com/refit-fleet/refit/internal/control"
	"github.com/refit-fleet/refit/internal/driver/drivers"
	"github.com/refit-fleet/refit/internal/spec"
	"github.com/refit-fleet/refit/store"
)

// File is YAML or JSON that holds documents. Faults cite its Name, and the line.
type File struct {
	Name string `json:"name,omitempty"`
	// Text is its content. Data is the same in base64, for a file that may not be UTF-8.
	Text string `json:"text,omitempty"`
	Data []byte `json:"data,omitempty"`
}

// Documents is part of each request that brings some.
type Documents struct {
	Files []File `json:"files,omitempty"`
	// Parsed, if it is not nil, spares a Local caller from reading the files again.
	Parsed *spec.Set `json:"-"`
}

// read returns the documents, with the warnings that the caller cannot have found itself.
func (d Documents) read(local Local) (set spec.Set, warnings []string, err error) {
	if d.Parsed != nil {
		return *d.Parsed, nil, nil
	}
	var files []spec.File
	for _, file := range d.Files {
		files = append(files, spec.File{Name: file.Name, Data: append([]byte(file.Text), file.Data...)})
	}
	set, unverified, err := local.Checks.Parse(files...)
	if err != nil {
		return set, nil, err
	}
	for _, warning := range unverified {
		warnings = append(warnings, warning.String())
	}
	return set, warnings, nil
}

// ApplyRequest is documents to store together.
type ApplyRequest struct {
	Documents
	SourceChoice
	control.ApplyOptions
	Because
	// OwnWorker is given by a command that will be the worker. A rollout whose hubs this
	// process cannot reach is then refused, and the others' hubs are read ahead.
	OwnWorker *drivers.Warmer `json:"-"`
}

// Applied is what became of each document.
type Applied struct {
	Results  []store.Applied `json:"results,omitempty"`
	Warnings []string        `json:"warnings,omitempty"`
}

// Apply stores documents.
var Apply = define(Route{Name: "apply", Pattern: "POST /apply", Role: control.Operator, Writes: true, ReadsHubs: true,
	Summary: "Store documents, all or none, and start the runs that they call for"},
	func(ctx context.Context, local Local, in ApplyRequest) (Applied, error) {
		set, warnings, err := in.read(local)
		if err != nil {
			return Applied{}, err
		}
		hubs, err := local.openHubs(ctx, in.SourceChoice, set)
		if err != nil {
			return Applied{}, err
		}
		defer hubs.Close()
		if err := hubs.Bind(ctx, set.Rollouts); err != nil {
			return Applied{}, err
		}
		if in.OwnWorker != nil {
			if err := hubs.Probe(ctx, set.Rollouts); err != nil {
				return Applied{}, err
			}
			hubs.Warm(ctx, in.OwnWorker, set.Rollouts)
		}
		controller, err := local.controller(ctx)
		if err != nil {
			return Applied{}, err
		}
		results, err := controller.Apply(ctx, local.Who, control.ApplyRequest{Documents: set, ImplicitSources: hubs.Created(), ApplyOptions: in.ApplyOptions})
		return Applied{Results: results, Warnings: append(warnings, hubs.Unmatched(ctx, set)...)}, err
	})

// canonicalKind takes a kind in any case.
func canonicalKind(kind string) string {
	if i := slices.IndexFunc(spec.Kinds, func(known string) bool { return strings.EqualFold(known, kind) }); i >= 0 {
		return spec.Kinds[i]
	}
	return kind
}

// KindRequest asks for the documents of one kind.
type KindRequest struct {
	Page
	Kind string `path:"kind"`
}

// Stored lists documents. With no database there is none, and none is created.
var Stored = define(Route{Name: "documents", Pattern: "GET /documents/{kind}", Role: control.Viewer, Summary: "List the stored documents of one kind"},
	func(ctx context.Context, local Local, in KindRequest) (List[store.StoredDocument], error) {
		db, err := local.OpenStoreIfExists(ctx)
		if db == nil {
			return List[store.StoredDocument]{}, err
		}
		documents, err := control.New(db, local.Options).Documents(ctx, local.Who, canonicalKind(in.Kind))
		return pageThrough(documents, in.Page), err
	})

// DeleteRequest names a document.
type DeleteRequest struct {
	Kind string `path:"kind"`
	Name string `path:"name"`
	Because
}

// Deleted says what else has come of a deletion, if anything.
type Deleted struct {
	Note string `json:"note,omitempty"`
}

// Delete deletes a document.
var Delete = controlled(Route{Name: "delete", Pattern: "DELETE /documents/{kind}/{name}", Role: control.Operator, Writes: true, Summary: "Delete a document; its history stays"},
	func(ctx context.Context, c call, in DeleteRequest) (Deleted, error) {
		note, err := c.Delete(ctx, c.who, canonicalKind(in.Kind), in.Name)
		return Deleted{note}, err
	})
