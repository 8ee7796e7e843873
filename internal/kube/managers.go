package kube

import (
	"encoding/json"
	"time"
)

// Manager names who last set a field. A field that was removed has no manager,
// so the answer is then whoever but Refit wrote to the object last.
func Manager(object *Object, path ...string) string {
	owned := make([]string, len(path))
	for i, key := range path {
		owned[i] = "f:" + key
	}
	latest, latestAt := "", time.Time{}
	for _, entry := range object.GetManagedFields() {
		if entry.Manager == FieldManager || entry.Subresource != "" || entry.FieldsV1 == nil || entry.Time == nil {
			continue
		}
		var fields map[string]any
		if raw, err := json.Marshal(entry.FieldsV1); err == nil && json.Unmarshal(raw, &fields) == nil && Map(fields, owned...) != nil {
			return "field manager " + entry.Manager
		}
		if !entry.Time.Time.Before(latestAt) {
			latest, latestAt = entry.Manager, entry.Time.Time
		}
	}
	if latest == "" {
		return "something that left no field manager"
	}
	return "something that left no field manager (the object's last other writer is " + latest + ")"
}

// SpecWrittenAt is when anything but the status of an object was last written.
func SpecWrittenAt(object *Object) time.Time {
	var latest time.Time
	for _, entry := range Items(object.Object, "metadata", "managedFields") {
		at, err := time.Parse(time.RFC3339, Text(entry, "time"))
		if err == nil && Text(entry, "subresource") == "" && at.After(latest) {
			latest = at
		}
	}
	return latest
}
