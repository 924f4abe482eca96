package memnet

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"
)

func dialBriefly(t *testing.T, from *Host, address string) error {
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err := from.Dial(ctx, address)
	return err
}

func TestDelayKeepsOrder(t *testing.T) {
	withPair(t, func(t *testing.T, p pair) {
		began := time.Now()
		p.Delay(p.a, p.b, time.Second)
		wantError(t, write(p.near, "slow "), nil)
		p.Delay(p.a, p.b, 0)
		wantError(t, write(p.near, "fast"), nil)
		wantRead(t, p.far, "slow fast", nil)
		if took := time.Since(began); took != time.Second {
			t.Errorf("the bytes took %v, want 1s", took)
		}
	})
}

func TestDelayedCloseFailsBlockedWriter(t *testing.T) {
	withPair(t, func(t *testing.T, p pair) {
		p.Delay(p.b, p.a, time.Second)
		wantError(t, p.far.Close(), nil)
		_, err := p.near.Write(make([]byte, 2*bufferBytes))
		wantError(t, err, syscall.EPIPE)
	})
}

func TestPausedHostTakesConnectionsButNoBytes(t *testing.T) {
	withPair(t, func(t *testing.T, p pair) {
		p.b.Pause()
		wantError(t, write(p.near, "in"), nil)
		wantError(t, write(p.far, "out"), nil)
		wantRead(t, p.far, "", os.ErrDeadlineExceeded)
		wantRead(t, p.near, "", os.ErrDeadlineExceeded)
		wantError(t, dialBriefly(t, p.a, "b:9000"), nil)
		wantError(t, dialBriefly(t, p.b, "a:9000"), context.DeadlineExceeded)
		p.b.Resume()
		wantRead(t, p.far, "in", nil)
		wantRead(t, p.near, "out", nil)
	})
}

func TestKillClosesEverything(t *testing.T) {
	withPair(t, func(t *testing.T, p pair) {
		wantError(t, write(p.far, "last words"), nil)
		p.b.Kill()
		wantRead(t, p.near, "last words", nil)
		wantRead(t, p.near, "", io.EOF)
		wantError(t, write(p.far, "more"), net.ErrClosed)
		wantError(t, dialBriefly(t, p.a, "b:9000"), syscall.ECONNREFUSED)
	})
}

func TestPowerLossShowsOnlyToWriters(t *testing.T) {
	withPair(t, func(t *testing.T, p pair) {
		p.Delay(p.b, p.a, time.Second)
		wantError(t, write(p.far, "lost"), nil)
		p.b.PowerOff()
		wantError(t, dialBriefly(t, p.a, "b:9000"), context.DeadlineExceeded)
		p.b.PowerOn()
		wantError(t, dialBriefly(t, p.a, "b:9000"), syscall.ECONNREFUSED)
		wantRead(t, p.near, "", os.ErrDeadlineExceeded)
		wantError(t, write(p.near, "anyone?"), nil)
		wantRead(t, p.near, "", syscall.ECONNRESET)
		if _, wrapped := errors.AsType[*os.SyscallError](write(p.near, "again")); !wrapped {
			t.Error("a reset is not an *os.SyscallError, as it is on a real socket")
		}
	})
}
