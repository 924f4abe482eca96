package memnet

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// pair is a connection from host a to host b.
type pair struct {
	*Network
	a, b      *Host
	listener  net.Listener
	near, far net.Conn
}

func withPair(t *testing.T, test func(t *testing.T, p pair)) {
	synctest.Test(t, func(t *testing.T) {
		p := pair{Network: New()}
		p.a, p.b = p.Host("a"), p.Host("b")
		var err error
		p.listener, err = p.b.Listen(":9000")
		wantError(t, err, nil)
		p.near, err = p.a.Dial(t.Context(), "b:9000")
		wantError(t, err, nil)
		p.far, err = p.listener.Accept()
		wantError(t, err, nil)
		test(t, p)
	})
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func write(c net.Conn, text string) error {
	_, err := io.WriteString(c, text)
	return err
}

func wantRead(t *testing.T, c net.Conn, want string, wantErr error) {
	t.Helper()
	_ = c.SetReadDeadline(time.Now().Add(time.Minute))
	got := make([]byte, 100)
	n, err := c.Read(got)
	if string(got[:n]) != want || !errors.Is(err, wantErr) {
		t.Fatalf("read %q, %v; want %q, %v", got[:n], err, want, wantErr)
	}
}

func TestBytesArriveInOrderAndThenTheEnd(t *testing.T) {
	withPair(t, func(t *testing.T, p pair) {
		sent := make([]byte, 3*bufferBytes+17)
		_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
		go func() {
			_, _ = p.near.Write(sent)
			_ = p.near.Close()
		}()
		got, err := io.ReadAll(p.far)
		if err != nil || !bytes.Equal(got, sent) {
			t.Fatalf("read %d of %d bytes: %v", len(got), len(sent), err)
		}
		wantError(t, write(p.far, "x"), syscall.EPIPE)
		wantError(t, write(p.near, "x"), net.ErrClosed)
	})
}

func TestConcurrentWritesDoNotMix(t *testing.T) {
	withPair(t, func(t *testing.T, p pair) {
		const size = 2 * bufferBytes
		var writers sync.WaitGroup
		for writer := range byte(4) {
			writers.Go(func() { _, _ = p.near.Write(bytes.Repeat([]byte{writer}, size)) })
		}
		for range 4 {
			got := make([]byte, size)
			_, err := io.ReadFull(p.far, got)
			if err != nil || bytes.Count(got, got[:1]) != size {
				t.Fatalf("writes were mixed: %v", err)
			}
		}
		writers.Wait()
	})
}

func TestDeadlines(t *testing.T) {
	withPair(t, func(t *testing.T, p pair) {
		start := time.Now()
		wantError(t, p.near.SetDeadline(start.Add(time.Second)), nil)
		n, err := p.near.Write(make([]byte, bufferBytes+1))
		if timeout, ok := errors.AsType[net.Error](err); !ok || !timeout.Timeout() || n != bufferBytes || time.Since(start) != time.Second {
			t.Fatalf("wrote %d bytes in %v: %v", n, time.Since(start), err)
		}

		time.AfterFunc(time.Second, func() { _ = p.near.SetReadDeadline(start) })
		wantRead(t, p.near, "", os.ErrDeadlineExceeded)
		if waited := time.Since(start); waited != 2*time.Second {
			t.Fatalf("a moved deadline ended the read after %v", waited)
		}
		wantError(t, write(p.far, "alive"), nil)
		wantRead(t, p.near, "alive", nil)
	})
}

func TestCloseWakesItsOwnReaderAndAccept(t *testing.T) {
	withPair(t, func(t *testing.T, p pair) {
		time.AfterFunc(time.Second, func() { _ = p.near.Close() })
		wantRead(t, p.near, "", net.ErrClosed)
		time.AfterFunc(time.Second, func() { _ = p.listener.Close() })
		_, err := p.listener.Accept()
		wantError(t, err, net.ErrClosed)
	})
}

func TestCutHoldsBackOneDirection(t *testing.T) {
	withPair(t, func(t *testing.T, p pair) {
		wantError(t, write(p.near, "before"), nil)
		p.Cut(p.a, p.b)
		wantError(t, write(p.near, "during"), nil)
		wantError(t, write(p.far, "back"), nil)
		wantRead(t, p.near, "back", nil)
		wantError(t, p.near.Close(), nil)

		wantRead(t, p.far, "before", nil)
		wantRead(t, p.far, "", os.ErrDeadlineExceeded)
		wantError(t, write(p.far, "unaware of the close"), nil)
		time.AfterFunc(time.Second, func() { p.Heal(p.a, p.b) })
		wantRead(t, p.far, "during", nil)
		wantRead(t, p.far, "", io.EOF)
	})
}

func TestDialWaitsAcrossACut(t *testing.T) {
	withPair(t, func(t *testing.T, p pair) {
		p.Cut(p.b, p.a)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := p.a.Dial(ctx, "b:9000")
		wantError(t, err, context.DeadlineExceeded)

		time.AfterFunc(time.Second, func() { p.Heal(p.b, p.a) })
		_, err = p.a.Dial(t.Context(), "b:9000")
		wantError(t, err, nil)
	})
}

func TestResetBreaksBothEndsAndNoOthers(t *testing.T) {
	withPair(t, func(t *testing.T, p pair) {
		other, err := p.Host("c").Dial(t.Context(), "b:9000")
		wantError(t, err, nil)
		wantError(t, write(p.near, "lost"), nil)
		time.AfterFunc(time.Second, func() { p.Reset(p.b, p.a) })
		wantRead(t, p.near, "", syscall.ECONNRESET)
		wantRead(t, p.far, "", syscall.ECONNRESET)
		wantError(t, write(p.near, "x"), syscall.ECONNRESET)
		wantError(t, write(other, "x"), nil)

		wantError(t, p.listener.Close(), nil)
		wantRead(t, other, "", syscall.ECONNRESET) // it was never accepted
	})
}

func TestAddresses(t *testing.T) {
	withPair(t, func(t *testing.T, p pair) {
		if remote := p.far.RemoteAddr().(*net.TCPAddr); remote.String() != p.near.LocalAddr().String() || remote.IP.String() != "10.0.0.1" {
			t.Fatalf("the client is at %v, and is seen at %v", p.near.LocalAddr(), remote)
		}
		_, err := p.b.Listen("localhost:9000")
		wantError(t, err, syscall.EADDRINUSE)
		_, err = p.b.Listen("a:9001")
		wantError(t, err, syscall.EADDRNOTAVAIL)
		_, err = p.a.Dial(t.Context(), "localhost:9000")
		wantError(t, err, syscall.ECONNREFUSED)
		_, err = p.a.Dial(t.Context(), "nowhere:9000")
		if _, ok := errors.AsType[*net.DNSError](err); !ok {
			t.Fatalf("dialling an unknown name gave %v", err)
		}

		picked, err := p.b.Listen("127.0.0.1:0")
		wantError(t, err, nil)
		_, err = p.a.Dial(t.Context(), picked.Addr().String())
		wantError(t, err, nil)
		wantError(t, picked.Close(), nil)
		_, err = p.b.Listen(picked.Addr().String())
		wantError(t, err, nil)
	})
}
