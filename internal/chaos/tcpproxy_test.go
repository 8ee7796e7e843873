package chaos

import (
	"net"
	"sync"
	"testing"

	"github.com/refit-fleet/refit/internal/testenv"
)

// tcpProxy forwards TCP connections to a server, and can simulate a network partition.
type tcpProxy struct {
	address string
	// While partition is locked, nothing passes and nothing is refused. What was sent
	// arrives when it is unlocked.
	partition sync.RWMutex
}

func newTCPProxy(t testing.TB, network, address string) *tcpProxy {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	p := &tcpProxy{address: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := new(net.Dialer).DialContext(t.Context(), network, address)
			if err != nil {
				_ = client.Close()
				continue
			}
			go p.forward(client, server)
			go p.forward(server, client)
		}
	}()
	return p
}

func (p *tcpProxy) forward(from, to net.Conn) {
	defer func() { _ = to.Close() }()
	buffer := make([]byte, 32<<10)
	for {
		count, err := from.Read(buffer)
		p.partition.RLock()
		data := buffer[:count]
		p.partition.RUnlock()
		if _, writeErr := to.Write(data); err != nil || writeErr != nil {
			return
		}
	}
}
