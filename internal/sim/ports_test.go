package sim

import (
	"fmt"
	"net"
	"slices"
	"testing"
)

func TestAFreePortGoesOnlyToAServerThatAsksForItByNumber(t *testing.T) {
	ports, err := FreePorts(50)
	if err != nil {
		t.Fatal(err)
	}
	// The kernel chooses among some thousands of ports, so it would come to one of the 50 many times.
	for range 5000 {
		if port := listenOnce(t, 0); slices.Contains(ports, port) {
			t.Fatalf("port %d went to another listener", port)
		}
	}
	for _, port := range slices.Concat(ports, ports) {
		listenOnce(t, port)
	}
}

func listenOnce(t *testing.T, port int) int {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	return listener.Addr().(*net.TCPAddr).Port
}
