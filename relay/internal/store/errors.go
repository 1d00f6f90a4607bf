package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-relay/weir/internal/records"
)

// The client library has no names for these.
const errCodeNoPeers, errCodeUnavailable, errCodeNoStorage, errCodeLoneServer jetstream.ErrorCode = 10005, 10008, 10047, 10074

const permissions = "publish and subscribe to weir.>, $JS.> and _INBOX.>, and publish to " + leaseSubjects + ">"

var (
	errSkipped      = errors.New("a message was lost on its way from NATS")
	errBadRecord    = errors.New("a record does not match its checksum")
	errLostRecords  = errors.New("some of its records are missing")
	errLostSettings = errors.New("the settings of a stream are missing or damaged")
	errForeign      = errors.New("is not in a form that this weir reads")
	errReplaced     = errors.New("it has been removed or made anew since this process started")
)

// explain adds the next step to a failure.
func (s *Store) explain(verb string, err error) error {
	if s.Bus == nil {
		return explain(verb, s.dir, err)
	}
	next := "see the logs of its servers"
	switch {
	case errors.Is(err, records.ErrBusy), errors.Is(err, ErrConflict), errors.Is(err, ErrClosed):
		next = "try again"
	case errors.Is(err, jetstream.ErrStreamNotFound):
		next = "check that --nats and its credentials name this relay's cluster and account, or restore a backup as a new home"
	case errors.Is(err, jetstream.ErrJetStreamNotEnabled), errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
		next = "turn JetStream on for its servers and this account"
	case errors.Is(err, errReplaced):
		next = "restart this process, with a copy of the home that the others have"
	case errors.Is(err, nats.ErrPermissionViolation):
		next = "let this user " + permissions
	case hasCode(err, errCodeNoPeers, errCodeLoneServer):
		next = fmt.Sprintf("each stream is to have %d copies, so run that many servers with room for it, or lower --nats-replicas", s.replicas)
	case hasCode(err, errCodeNoStorage):
		next = "give the account more storage, or lower retain_size; to move room from one log to another, first lower one and then raise the other"
	case isOutage(err):
		next = "check that most of its servers run, with JetStream on, and that this user may " + permissions
	}
	return fmt.Errorf("cannot %s the store on the NATS cluster: %w; %s", verb, err, next)
}

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, refusal.ErrorCode)
}

// isOutage reports whether a cluster has no leader, or is out of reach.
func isOutage(err error) bool {
	return hasCode(err, errCodeUnavailable, errCodeNoPeers) || slices.ContainsFunc([]error{
		context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoResponders, nats.ErrReconnectBufExceeded, jetstream.ErrNoStreamResponse,
	}, func(cause error) bool { return errors.Is(err, cause) })
}

// explain adds the next step to a failure to act on the embedded store at place.
func explain(verb, place string, err error) error {
	// The server's errors arrive as text.
	says := func(cause error) bool { return errors.Is(err, cause) || strings.Contains(err.Error(), cause.Error()) }
	next := "check its disk"
	switch {
	case says(syscall.ENOSPC), says(syscall.EDQUOT):
		next = "the disk is full, so free some space"
	case errors.Is(err, errForeign):
		next = "nothing was changed, so run the version that wrote it, or restore the home from a backup"
	case says(fs.ErrPermission), says(syscall.EROFS):
		next = "run the relay as the user who owns that folder, on a disk that can be written"
	case errors.Is(err, jetstream.ErrStreamNotFound), errors.Is(err, errBadRecord), errors.Is(err, errLostRecords), errors.Is(err, errLostSettings):
		next = "it is damaged, so restore the home from a backup"
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, nats.ErrTimeout), errors.Is(err, errSkipped):
		next = "its disk or this machine may be overloaded, so try again"
	case errors.Is(err, ErrClosed):
		next = "try again once the relay has restarted"
	}
	return fmt.Errorf("cannot %s the store in %s: %w; %s", verb, place, err, next)
}
