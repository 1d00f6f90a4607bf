package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

var (
	errSkipped     = errors.New("a message was lost on its way from NATS")
	errBadRecord   = errors.New("a record does not match its checksum")
	errLostRecords = errors.New("its latest records are missing")
)

// explain adds the next step to a failure to act on the store at place.
func explain(verb, place string, err error) error {
	// The server's errors arrive as text.
	says := func(cause error) bool { return errors.Is(err, cause) || strings.Contains(err.Error(), cause.Error()) }
	next := "check its disk, then restart the relay"
	switch {
	case says(syscall.ENOSPC), says(syscall.EDQUOT):
		// After one failed write, a stream refuses all others until it is reopened.
		next = "the disk is full, so free some space, then restart the relay"
	case says(fs.ErrPermission), says(syscall.EROFS):
		next = "run the relay as the user who owns that folder, on a disk that can be written"
	case errors.Is(err, jetstream.ErrStreamNotFound), errors.Is(err, errBadRecord), errors.Is(err, errLostRecords):
		next = "it is damaged, so restore the home from a backup"
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, nats.ErrTimeout), errors.Is(err, errSkipped):
		next = "its disk or this machine may be overloaded, so try again"
	case errors.Is(err, ErrClosed):
		next = "try again once the relay has restarted"
	}
	return fmt.Errorf("cannot %s the store in %s: %w; %s", verb, place, err, next)
}
