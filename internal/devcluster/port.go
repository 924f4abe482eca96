package devcluster

import (
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
)

// port is a broker's port for clients. While the broker is down it stays bound
// without listening: connections are refused, and yet the kernel gives it to no
// other test.
type port struct {
	// number is 0 until the kernel has picked one.
	number atomic.Int32

	mu      sync.Mutex
	address *net.TCPAddr
	// unbind is nil unless the port is reserved.
	unbind func()
}

func (p *port) String() string { return strconv.Itoa(int(p.number.Load())) }

func (p *port) listen(address string) (net.Listener, error) {
	p.release()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.address == nil {
		p.address = listener.Addr().(*net.TCPAddr)
		p.number.Store(int32(p.address.Port))
	}
	return listener, nil
}

// reserve does what it can. If the port is lost, the restart says so.
func (p *port) reserve() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.address == nil || p.unbind != nil {
		return
	}
	family, address := syscall.AF_INET6, syscall.Sockaddr(&syscall.SockaddrInet6{Port: p.address.Port, Addr: [16]byte(p.address.IP.To16())})
	if ip := p.address.IP.To4(); ip != nil {
		family, address = syscall.AF_INET, &syscall.SockaddrInet4{Port: p.address.Port, Addr: [4]byte(ip)}
	}
	syscall.ForkLock.RLock() // no child process may inherit the socket
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(family, syscall.SOCK_STREAM, 0)
	if err != nil {
		return
	}
	syscall.CloseOnExec(fd)
	p.unbind = func() { _ = syscall.Close(fd) }
	_ = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) // closed connections linger on the port
	if syscall.Bind(fd, address) != nil {
		p.unbind()
		p.unbind = nil
	}
}

func (p *port) release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.unbind != nil {
		p.unbind()
		p.unbind = nil
	}
}
