// Package cluster makes the processes that share a store on NATS act as one relay. They pass each
// other the live packets that are wanted and what identities have spent, and one of them, the leader,
// keeps the links to other relays for all. docs/guides/cluster.md says what that promises.
//
// A [Process] sends, and is built early. A [MeshView] hides which process is the leader. A [Listener]
// receives, and is built last. With an embedded store there are no other processes: a Process then
// sends nothing, and a Listener has nothing to do.
package cluster

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/broker"
	"github.com/weir-relay/weir/relay/internal/store"
)

// maxBehind is how long a process goes on without word from a majority of the NATS servers. It is
// longer than an election, so that losing one server interrupts no live traffic.
const maxBehind = 15 * time.Second

var errCutOff = wire.Defer(wire.Unavailable, time.Second, "the relay has lost its NATS cluster, and takes nothing until that is back; its log says why")

// A Process is this process's membership of its cluster. It is safe for concurrent use.
type Process struct {
	store         *store.Store
	db            *records.DB
	subscriptions *broker.Table
	log           *slog.Logger

	sender       *sender                // nil if there are no other processes
	synced       atomic.Int64           // when the store last answered, in Unix nanoseconds
	address      atomic.Pointer[string] // where this process serves
	members      atomic.Pointer[members]
	heartbeatDue chan struct{}
	leadership   leadership
	interest     interest
	losses       atomic.Uint64 // of what the others have sent
	claims       ownClaims
	questions    sync.Map // from a question's Ref to the chan *answer that waits for the leader
	searches     sync.Map // from a search's Ref to the chan admin.Sources that waits for the others
}

// NewProcess returns a Process that shares s with any others. s is nil for a relay without a home.
func NewProcess(s *store.Store, db *records.DB, subscriptions *broker.Table, log *slog.Logger) *Process {
	p := &Process{
		store: s, db: db, subscriptions: subscriptions, log: log,
		heartbeatDue: make(chan struct{}, 1), claims: ownClaims{byKey: map[claimKey]*claim{}}, interest: interest{wants: map[string]*want{}},
	}
	p.address.Store(new(string))
	p.members.Store(new(members))
	if s != nil && s.Bus != nil {
		p.sender = newSender(s.Bus)
	}
	return p
}

// Absent refuses while the process cannot know what the others admit, revoke or list.
func (p *Process) Absent() *wire.Refusal {
	if p.sender != nil && (!p.sender.bus.Connected() || time.Since(time.Unix(0, p.synced.Load())) > maxBehind) {
		return errCutOff
	}
	return nil
}

// NotifyWrite sends the other processes' journals a notice. It is quick.
func (p *Process) NotifyWrite(n WriteNotice) {
	if p.sender != nil {
		p.sender.send(&message{Write: &n}, nil)
	}
}

// Gap tells the subscribers of every process that they may have missed events of a type.
func (p *Process) Gap(eventType string, cause *wire.Refusal) {
	p.subscriptions.Gap(eventType, cause)
	if p.sender != nil {
		p.sender.send(&message{Gap: &gap{eventType, cause}}, nil)
	}
}

// ShareDigest gives the other processes another relay's digest of its traffic in a family.
func (p *Process) ShareDigest(ingress identity.ID, family string, text []byte) {
	if p.sender != nil {
		p.sender.send(&message{Digest: &digest{ingress, family}}, text)
	}
}
