//go:build unix

package main

import (
	"io"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// guardScript kills its process group when its input ends. So it does when weir is killed, which
// weir itself could not see to.
const guardScript = `trap '' HUP INT QUIT TERM; read -r line; kill -s KILL 0`

func shellCommand(text string) *exec.Cmd {
	return exec.Command("/bin/sh", "-c", text) //nolint:gosec // the user's own command, with nothing of any event
}

// A processGroup holds commands and all that they start. It is not weir's own group, so
// Ctrl-C reaches only weir, which lets the command finish. The zero value is ready for use.
type processGroup struct {
	id    int
	guard io.Closer     // its input
	ended chan struct{} // nil unless a guard was started
}

func (g *processGroup) start(cmd *exec.Cmd) error {
	select {
	case <-g.ended: // a command has killed its own group
		g.ended = nil
	default:
	}
	if g.ended == nil {
		if err := g.startGuard(); err != nil {
			return err
		}
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.id}
	return cmd.Start()
}

func (g *processGroup) startGuard() (err error) {
	guard := shellCommand(guardScript)
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if g.guard, err = guard.StdinPipe(); err != nil {
		return err
	}
	if err := guard.Start(); err != nil {
		return err
	}
	ended := make(chan struct{})
	g.id, g.ended = guard.Process.Pid, ended
	go func() {
		_ = guard.Wait() // it is always killed
		close(ended)
	}()
	return nil
}

func (g *processGroup) terminate() { _ = syscall.Kill(-g.id, syscall.SIGTERM) } // they may have exited

func (g *processGroup) kill() {
	if g.ended == nil {
		return
	}
	select {
	case <-g.ended: // and its id may be another's by now
	default:
		_ = syscall.Kill(-g.id, syscall.SIGKILL) // also a group that is stopped, whose guard cannot act
		_ = g.guard.Close()
		<-g.ended
	}
	g.ended = nil
}

// isBrokenPipe reports whether f is a pipe whose reader has gone.
func isBrokenPipe(f *os.File) bool {
	fds := []unix.PollFd{{Fd: int32(f.Fd()), Events: unix.POLLOUT}} //nolint:gosec // a descriptor is small
	_, err := unix.Poll(fds, 0)
	return err == nil && fds[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}
