package groups

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/eventset"
	"github.com/weir-relay/weir/internal/records"
	"github.com/weir-relay/weir/internal/wire"
)

// An entry says where a group is. The register has the true ones, and other relays keep those that they have used.
type entry struct {
	Key      string      `json:"key"`
	Owner    string      `json:"owner"`     // its name
	OwnerID  identity.ID `json:"owner_id"`  // when it made the group
	OwnerKey string      `json:"owner_key"` // see [ownerKey]
	Sponsor  string      `json:"sponsor"`
	Name     string      `json:"name"`
	Type     string      `json:"type"`
	Made     time.Time   `json:"made"`
	Token    string      `json:"token"` // tells it from earlier groups of that name
	Run      string      `json:"run"`   // of the server that made it

	Home      identity.ID `json:"home,omitzero"` // zero once the group is lost
	HomeName  string      `json:"home_name"`
	HomeChain string      `json:"home_chain"`
}

// A definition is a group as its home keeps it.
type definition struct {
	Entry    entry     `json:"entry"`
	Chain    string    `json:"chain"` // the owner's latest, within whose grant the logs are read
	Filter   string    `json:"filter,omitempty"`
	Topic    string    `json:"topic,omitempty"` // the filter of an MQTT shared subscription
	Spam     wire.Spam `json:"spam,omitzero"`
	Attempts int       `json:"attempts"`
	Members  []string  `json:"members,omitempty"`
}

// A state is how far a group is. All before Cursor is finished, but for Open. It is written for every
// batch of acks, so it holds only what is small.
type state struct {
	Cursor wire.Cursor `json:"cursor"`
	Open   []openJob   `json:"open,omitempty"`
	// Finished adds to the group's record of the same name, as an [eventset.Set].
	Finished []byte          `json:"finished,omitempty"`
	Gaps     []wire.GroupGap `json:"gaps,omitempty"`
	Retried  [][2]uint64     `json:"retried,omitempty"` // the first and last numbers of runs of dead jobs
	Idle     time.Time       `json:"idle,omitzero"`
}

type openJob struct {
	ID       eventset.ID   `json:"id"`
	At       wire.Position `json:"at"`
	Failures int           `json:"failures,omitzero"`
}

// A deadJob is an event that was set aside. It is immutable.
type deadJob struct {
	Number   uint64      `json:"number"`
	ID       eventset.ID `json:"id"`
	Chain    string      `json:"chain"`
	Packet   []byte      `json:"packet"`
	Mark     wire.Mark   `json:"mark,omitzero"`
	Attempts int         `json:"attempts"`
	Why      string      `json:"why"`
	Time     time.Time   `json:"time"`
}

// tables are all the records of groups. Only the server writes them, and any process may become that.
type tables struct {
	entries     table[entry]      // by key
	definitions table[definition] // by key
	states      table[state]      // by token
	finished    table[[]byte]     // by token
	dead        table[deadJob]    // by token and number
	server      table[string]     // one record: the run of the server that may write
}

// load also has newServer called with the run of each other process that begins to serve.
func (t *tables) load(db *records.DB, newServer func(run string)) error {
	readers := []records.Reader{
		t.entries.open(db, "grouphome."), t.definitions.open(db, "group."), t.states.open(db, "groupstate."),
		t.finished.open(db, "groupdone."), t.dead.open(db, "groupdead."), t.server.open(db, "groupserver."),
	}
	db.Follow(nil, readers...)
	db.Follow(nil, t.server.stored.Reader(func(_ string, r *row[string]) (bool, error) {
		if r != nil && r.Value != nil {
			newServer(*r.Value)
		}
		return false, nil
	}))
	return db.Load(readers...)
}

// ownerKey outlasts renewals and new keys.
func ownerKey(c *identity.Credential) string { return digest(c.Holder().String()) }

func groupKey(ownerKey, name string) string { return digest(ownerKey + "\x00" + name) }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}
