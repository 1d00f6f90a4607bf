package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/weir-relay/weir/internal/async"
)

const (
	// After a signal, a command has finishGrace to finish, and then killGrace to obey SIGTERM.
	// Together they are less than the ten seconds that a container is given.
	finishGrace = 5 * time.Second
	killGrace   = 2 * time.Second
	// pipeGrace is for a command that has exited, and left its input or output to a background process.
	pipeGrace = time.Second
)

// A jobFailure is why one attempt at a job failed. Any other error ends the run.
type jobFailure struct{ error }

func (e jobFailure) Unwrap() error { return e.error }

// A shell runs one command at a time, and leaves none of their processes behind.
type shell struct {
	command string
	group   processGroup
}

// run returns nil only if the command exited 0 of its own accord. If stop ends first and the command
// does not finish in time, the error is errInterrupted.
func (sh *shell) run(stop context.Context, input []byte, env []string, output io.Writer) error {
	cmd := shellCommand(sh.command)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), output, os.Stderr
	cmd.Env, cmd.WaitDelay = append(os.Environ(), env...), pipeGrace
	if err := sh.group.start(cmd); err != nil {
		return fmt.Errorf("cannot start the shell for --exec: %w", err)
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	var err error
	select {
	case err = <-exited:
	case <-stop.Done():
		err = sh.end(exited)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && !exit.Exited() {
		sh.group.kill() // or what it started would run beside the next attempt
	}
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return nil
	case stop.Err() != nil:
		return errInterrupted // the signal may have reached the command too, which is not the job's fault
	case isBrokenPipe(os.Stdout):
		return errors.New("the command failed, and nothing reads its output any more")
	}
	return jobFailure{err}
}

// end lets the command finish, or else ends it.
func (sh *shell) end(exited <-chan error) error {
	select {
	case err := <-exited:
		return err
	case <-time.After(finishGrace):
	}
	note("ending the command, which has not finished in %s; its job is not acknowledged", finishGrace)
	sh.group.terminate()
	select {
	case <-exited:
		sh.group.kill()
	case <-time.After(killGrace):
		sh.group.kill()
		<-exited
	}
	return errInterrupted
}

// retryPauses are those between the attempts at one job.
func retryPauses() async.Backoff {
	return async.Backoff{First: 100 * time.Millisecond, Max: 10 * time.Second}
}
