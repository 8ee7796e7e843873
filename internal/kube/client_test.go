package kube

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
)

// A second attempt would be made without passing the gate.
func TestAPatchThatIsToldToWaitIsNotSentAgain(t *testing.T) {
	var requests atomic.Int32
	busy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer busy.Close()
	client, err := Connect(&rest.Config{Host: busy.URL})
	if err != nil {
		t.Fatal(err)
	}
	if _, err = client.Patch(t.Context(), Nodes, "", "a", map[string]any{}); err == nil || requests.Load() != 1 {
		t.Errorf("got %v after %d requests", err, requests.Load())
	}
}
