package kube

import (
	"cmp"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Field is the value at a path, or the zero value if it is absent or of another
// type. Whole numbers are int64.
func Field[T any](object map[string]any, path ...string) T {
	value, _, _ := unstructured.NestedFieldNoCopy(object, path...)
	typed, _ := value.(T)
	return typed
}

// Text is the string at a path.
func Text(object map[string]any, path ...string) string { return Field[string](object, path...) }

// Map is the object at a path.
func Map(object map[string]any, path ...string) map[string]any {
	return Field[map[string]any](object, path...)
}

// Items is the objects in the list at a path.
func Items(object map[string]any, path ...string) []map[string]any {
	var items []map[string]any
	for _, item := range Field[[]any](object, path...) {
		if typed, ok := item.(map[string]any); ok {
			items = append(items, typed)
		}
	}
	return items
}

// Condition is one entry of status.conditions.
type Condition struct {
	Type, Status, Reason, Message string
	ObservedGeneration            int64
}

// True reports whether the condition is present and holds.
func (c Condition) True() bool { return c.Status == "True" }

func (c Condition) String() string {
	if c.Status == "" {
		return c.Type + " is not reported"
	}
	if detail := cmp.Or(c.Message, c.Reason); detail != "" {
		return c.Type + " is " + c.Status + ": " + detail
	}
	return c.Type + " is " + c.Status
}

// FindCondition reads the condition of one type from a status.
func FindCondition(status map[string]any, conditionType string) Condition {
	for _, item := range Items(status, "conditions") {
		if Text(item, "type") == conditionType {
			return Condition{conditionType, Text(item, "status"), Text(item, "reason"), Text(item, "message"),
				Field[int64](item, "observedGeneration")}
		}
	}
	return Condition{Type: conditionType}
}
