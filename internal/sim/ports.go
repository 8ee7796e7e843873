package sim

import (
	"net"
	"sync"
)

// reservations keeps connections open until the process ends. The kernel does not choose
// a port that has one for anyone else, but a server may still listen on it by number.
var reservations struct {
	sync.Mutex
	connections []net.Conn
}

// FreePorts finds loopback ports that nothing listens on. They stay free while a server starts or restarts.
func FreePorts(count int) (ports []int, err error) {
	for range count {
		port, err := reservePort()
		if err != nil {
			return nil, err
		}
		ports = append(ports, port)
	}
	return ports, nil
}

func reservePort() (int, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	defer func() { _ = listener.Close() }()
	address, _ := listener.Addr().(*net.TCPAddr)
	dialled, err := net.DialTCP("tcp", nil, address)
	if err != nil {
		return 0, err
	}
	accepted, err := listener.Accept()
	if err != nil {
		_ = dialled.Close()
		return 0, err
	}
	reservations.Lock()
	defer reservations.Unlock()
	reservations.connections = append(reservations.connections, dialled, accepted)
	return address.Port, nil
}
