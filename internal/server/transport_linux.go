package server

import (
	"errors"
	"io"
	"net"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/tidemark-broker/tidemark/internal/vfs"
)

// maxQuickBytes is the largest transfer that is over too soon to be worth
// telling the scheduler about, which would wake its monitor thread.
const maxQuickBytes = readBufferBytes

// tcpTransport makes its own system calls on a non-blocking TCP socket, so
// that a small request costs one read and one write.
//
// The usual second read, which only finds the socket empty, is saved by
// TCP_INQ: with each read the kernel says whether more bytes or the end of the
// stream follow. Go's poller forgets readiness whenever RawConn.Read begins,
// so the connection's whole life runs inside one such call.
type tcpTransport struct {
	raw syscall.RawConn

	// The reading goroutine's.
	fd      uintptr
	drained bool
	message unix.Msghdr
	vector  unix.Iovec
	control struct {
		header unix.Cmsghdr
		queued int32
		_      int32
	}

	// The writing goroutine's: the arguments and results of tryWrite, which is
	// bound once because a closure for each write would allocate.
	boundTryWrite func(fd uintptr) bool
	outBytes      []byte
	outFlags      uintptr
	outFile       int // sent from if outBytes is nil
	outOffset     int64
	outLength     int
	written       int
	writeErr      error
}

func newTransport(socket net.Conn) transport {
	tcp, ok := socket.(*net.TCPConn)
	if !ok {
		return streamTransport{socket}
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return streamTransport{socket}
	}
	t := &tcpTransport{raw: raw}
	t.boundTryWrite = t.tryWrite
	t.message.Iov = &t.vector
	t.message.SetIovlen(1)
	t.message.Control = (*byte)(unsafe.Pointer(&t.control))
	err = raw.Control(func(fd uintptr) {
		// It stays valid because the reading goroutine alone closes the socket.
		t.fd = fd
		// Without the option no read counts as the last, which is only slower.
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_INQ, 1)
	})
	if err != nil {
		return streamTransport{socket}
	}
	return t
}

func (t *tcpTransport) run(receive func() error) error {
	var ended error
	err := t.raw.Read(func(uintptr) bool {
		t.drained = false
		ended = receive()
		return !errors.Is(ended, errWouldBlock)
	})
	if err != nil {
		return err
	}
	return ended
}

func (t *tcpTransport) blocks() bool { return false }

func (t *tcpTransport) read(p []byte, trustDrained bool) (int, error) {
	if t.drained && trustDrained {
		return 0, errWouldBlock
	}
	return t.readNow(p)
}

func (t *tcpTransport) readNow(p []byte) (int, error) {
	t.vector.Base = &p[0]
	t.vector.SetLen(len(p))
	t.message.SetControllen(int(unsafe.Sizeof(t.control)))
	n, errno := transfer(unix.SYS_RECVMSG, t.fd, unsafe.Pointer(&t.message), 0, 0, len(p))
	t.vector.Base = nil
	switch {
	case errno == unix.EAGAIN:
		return 0, errWouldBlock
	case errno != 0:
		return 0, errno
	case n == 0:
		return 0, io.EOF
	}
	t.drained = t.message.Controllen > 0 && t.control.header.Type == unix.TCP_CM_INQ && t.control.queued == 0
	return n, nil
}

func (t *tcpTransport) write(p []byte, more bool) (int, error) {
	t.outBytes, t.outFlags = p, unix.MSG_NOSIGNAL
	if more {
		t.outFlags |= unix.MSG_MORE
	}
	err := t.raw.Write(t.boundTryWrite)
	t.outBytes = nil
	if err != nil {
		return 0, err
	}
	return t.written, t.writeErr
}

func (t *tcpTransport) sendFile(section vfs.Section) int {
	file, ok := section.File.(vfs.Descriptor)
	if !ok {
		return 0
	}
	t.outFile, t.outOffset, t.outLength = file.Descriptor(), section.Offset, section.Length
	if t.raw.Write(t.boundTryWrite) != nil || t.writeErr != nil {
		return 0
	}
	return t.written
}

// tryWrite makes one attempt, and returns false if the socket is full.
func (t *tcpTransport) tryWrite(fd uintptr) bool {
	if p := t.outBytes; p != nil {
		var errno unix.Errno
		t.written, errno = transfer(unix.SYS_SENDTO, fd, unsafe.Pointer(&p[0]), uintptr(len(p)), t.outFlags, len(p))
		if t.writeErr = nil; errno != 0 {
			t.writeErr = errno
		}
	} else {
		// The explicit offset lets readers share the descriptor.
		t.written, t.writeErr = unix.Sendfile(int(fd), t.outFile, &t.outOffset, t.outLength)
	}
	return !errors.Is(t.writeErr, unix.EAGAIN)
}

// transfer makes a system call that moves up to size bytes and never blocks.
func transfer(call, fd uintptr, data unsafe.Pointer, arg2, arg3 uintptr, size int) (int, unix.Errno) {
	for {
		var n uintptr
		var errno unix.Errno
		if size <= maxQuickBytes {
			n, _, errno = unix.RawSyscall6(call, fd, uintptr(data), arg2, arg3, 0, 0)
		} else {
			n, _, errno = unix.Syscall6(call, fd, uintptr(data), arg2, arg3, 0, 0)
		}
		if errno != unix.EINTR {
			return int(n), errno
		}
	}
}

// avoidHugePages keeps a region's first byte from making two megabytes resident.
func avoidHugePages(region []byte) {
	// A kernel that refuses has no huge pages to avoid.
	_ = unix.Madvise(region, unix.MADV_NOHUGEPAGE)
}
