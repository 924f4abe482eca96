package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
)

// Process is a child that, on Linux, does not outlive this process, even when
// a test panics, times out or is killed.
type Process struct {
	command *exec.Cmd
	exited  chan struct{}
	err     error // set before exited is closed
}

// Spawn starts a command. Wait for it through the Process, not the command.
func Spawn(command *exec.Cmd) (*Process, error) {
	p := &Process{command: command, exited: make(chan struct{})}
	dieWithParent(command)
	started := make(chan error)
	go func() {
		// The kernel ties the child to the thread that forked it, so that thread must last.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := command.Start()
		started <- err
		if err == nil {
			p.err = command.Wait()
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", command, err)
	}
	return p, nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.command.Process.Pid }

// Exited is closed once the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Wait returns how the process ended, as exec.Cmd.Wait does. It may be called many times.
func (p *Process) Wait() error {
	<-p.exited
	return p.err
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) error {
	if err := p.command.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

// Kill sends SIGKILL and waits for the process to end.
func (p *Process) Kill() error {
	if err := p.Signal(os.Kill); err != nil {
		return err
	}
	<-p.exited
	return nil
}
