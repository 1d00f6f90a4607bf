package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// The client library has no names for these.
const (
	errCodeAccountFull    jetstream.ErrorCode = 10002
	errCodeNoPeers        jetstream.ErrorCode = 10005
	errCodeUnavailable    jetstream.ErrorCode = 10008
	errCodeServerFull     jetstream.ErrorCode = 10023
	errCodeMaxConsumers   jetstream.ErrorCode = 10026
	errCodeMaxStreams     jetstream.ErrorCode = 10027
	errCodeNoStorage      jetstream.ErrorCode = 10047
	errCodeSubjectsTaken  jetstream.ErrorCode = 10065
	errCodeLoneServer     jetstream.ErrorCode = 10074
	errCodeStoreFailed    jetstream.ErrorCode = 10077
	errCodeNeedsSize      jetstream.ErrorCode = 10113
	errCodeOffline        jetstream.ErrorCode = 10118
	errCodeNoTier         jetstream.ErrorCode = 10120
	errCodeStreamTooLarge jetstream.ErrorCode = 10122
)

// nextSteps are for the refusals of an outside cluster.
var nextSteps = map[jetstream.ErrorCode]string{
	errCodeAccountFull:    "the account's storage is full, so give it more, or lower retain_size",
	errCodeServerFull:     "a server's storage is full, so free its disk, raise its max_file_store, or lower retain_size",
	errCodeMaxConsumers:   "raise the account's max_consumers, since each start and each reading of the audit log briefly takes one",
	errCodeMaxStreams:     "raise the account's max_streams, since a relay needs three, and two more for each retained type",
	errCodeSubjectsTaken:  "another stream has subjects under weir.>, so give the relay an account of its own",
	errCodeStoreFailed:    "check the disks of the servers, and if " + recordStream + " has reached its max_bytes, raise that",
	errCodeNeedsSize:      "the account has come to require max_bytes, so set one on each of the streams weir-* and " + leaseStream + ", well above what it holds",
	errCodeOffline:        "start the servers that hold the stream",
	errCodeNoTier:         "the account has no limits for that many copies, so add them, or change --nats-replicas",
	errCodeStreamTooLarge: "lower retain_size, or raise the account's disk_max_stream_bytes",
}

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
	next := "try again"
	refusal, isRefusal := errors.AsType[*jetstream.APIError](err)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		next = "check that --nats and its credentials name this relay's cluster and account, or restore a backup as a new home"
	case errors.Is(err, jetstream.ErrJetStreamNotEnabled), errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount):
		next = "turn JetStream on for its servers and this account, or on a leaf node give the account a default_js_domain"
	case errors.Is(err, errReplaced):
		next = "restart this process, with a copy of the home that the others have"
	case errors.Is(err, nats.ErrPermissionViolation):
		next = "let this user " + permissions
	case lacksRoom(err):
		next = "lower retain_size, leave it out to have a size chosen, or raise max_file_store on the servers and the account's storage"
	case hasCode(err, errCodeNoPeers, errCodeLoneServer):
		next = "run a server for each copy of a stream, or lower --nats-replicas"
	case errors.Is(err, nats.ErrNoResponders):
		next = "check that most of its servers run, with JetStream on, and that a leaf node has a default_js_domain for this account"
	case isOutage(err):
		next = "check that most of its servers run, with JetStream on, and that this user may " + permissions
	case errors.Is(err, nats.ErrMaxPayload):
		next = "set max_payload to 1MB or more, on every server and for this user"
	case isRefusal:
		next = cmp.Or(nextSteps[refusal.ErrorCode], "correct that on the servers, or in the account's limits")
	}
	return fmt.Errorf("cannot %s the store on the NATS cluster: %w; %s", verb, err, next)
}

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, refusal.ErrorCode)
}

// lacksRoom reports whether the account or the servers cannot reserve a stream's size.
func lacksRoom(err error) bool {
	return hasCode(err, errCodeNoStorage) || hasCode(err, errCodeNoPeers) && strings.Contains(err.Error(), "insufficient storage")
}

// isOutage reports whether a cluster has no leader, or is out of reach.
func isOutage(err error) bool {
	return hasCode(err, errCodeUnavailable, errCodeNoPeers, errCodeOffline) && !lacksRoom(err) || slices.ContainsFunc([]error{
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
