package modeltest

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
)

// A node is one relay, and what an operator can do to it.
type node struct {
	*tb.Bed
	w       *world
	name    string
	home    string
	policy  policy
	stopped bool
	backup  *backup // the latest

	credentialName string // by which gaps name it
}

// A backup is the file, and the state of the model that a restore brings back.
type backup struct {
	file       []byte
	eventsUpTo time.Time // zero if it has none
	mayBeOff   map[string]bool
}

func address(name string) string { return name + ":7460" }

func (n *node) open(cfg relay.Config) (*relay.Relay, error) {
	cfg.Identity, cfg.Home, cfg.Dial = nil, n.home, n.w.net.dialer(n.name)
	for _, link := range n.w.links {
		if link.from == n.name {
			cfg.Peers = append(cfg.Peers, address(link.to))
		}
	}
	return relay.New(cfg)
}

func (n *node) openHome() *home.Home {
	h, err := home.Open(n.home, home.Lock{})
	n.w.check(err)
	return h
}

func call[Request, Item any](n *node, method admin.Method[Request, Item], request Request) []Item {
	n.w.t.Helper()
	items, err := tb.CallAs(n.Bed, n.w.operator, method, request)
	n.w.check(err)
	return items
}

func (n *node) reload(p policy) {
	n.w.note("%s reloads %+v", n.name, p)
	n.adopt(p)
	n.Reload(p.toml())
}

// adopt tells the model of a policy that is about to be in force.
func (n *node) adopt(p policy) {
	n.policy = p
	n.w.retention.state(n)
	n.w.faults.strict.set(n.name, p.strict)
}

func (n *node) start(p policy) {
	n.w.note("%s starts with %+v", n.name, p)
	n.adopt(p)
	n.Run(p.toml())
	n.stopped = false
}

func (n *node) stop() {
	n.w.note("%s stops", n.name)
	n.w.faults.outage = true
	n.Stop()
	n.stopped = true
}

// kill leaves the home as it was while the relay ran, and lets nobody hear a last word.
func (n *node) kill() {
	n.w.note("%s is killed", n.name)
	n.w.faults.outage = true
	synctest.Wait()
	image := n.home + ".killed"
	n.w.check(os.CopyFS(image, os.DirFS(n.home)))
	routes := n.w.net.routesOf(n.name)
	for _, r := range routes {
		n.w.net.cut(r)
	}
	n.Stop()
	n.stopped = true
	for _, r := range routes {
		n.w.net.mend(r)
	}
	n.w.check(os.RemoveAll(n.home))
	n.w.check(os.Rename(image, n.home))
}

// loseStore is for a relay that has stopped.
func (n *node) loseStore() {
	n.w.note("%s loses its store", n.name)
	n.w.check(os.RemoveAll(n.openHome().StoreDir()))
	n.lost(time.Time{})
}

func (n *node) lost(after time.Time) {
	n.w.faults.losses = append(n.w.faults.losses, loss{n, after, time.Now()})
	n.w.retention.forget(n)
	// A ban may come back from the backup or from a neighbour.
	for _, p := range n.w.publishers {
		if p.bans.ever(n.name) {
			p.bans.set(n.name, false)
			p.bans.set(n.name+" before its loss", true)
		}
	}
}

// backUp does what `weir backup` does.
func (n *node) backUp(withEvents bool) {
	n.w.note("%s is backed up, with events: %t", n.name, withEvents)
	b := &backup{mayBeOff: maps.Clone(n.w.retention.mayBeOff)}
	options := home.BackupOptions{Records: n.jsonLines(call(n, admin.Backup, admin.None{}))}
	if withEvents {
		b.eventsUpTo = time.Now()
		events := n.jsonLines(n.readLogs())
		options.Events = func(yield func([]byte, error) bool) { yield(events, nil) }
	}
	var file bytes.Buffer
	_, err := n.openHome().Backup(&file, options)
	n.w.check(err)
	b.file, n.backup = file.Bytes(), b
}

// readLogs relies on logs so small that each comes in one answer, and each entry in one piece.
func (n *node) readLogs() (records []admin.Record) {
	for _, l := range call(n, admin.Logs, admin.None{}) {
		records = append(records, admin.Record{Log: &l})
		for _, piece := range call(n, admin.ReadLog, l) {
			records = append(records, admin.Record{Entry: piece.Data})
		}
	}
	return records
}

func (n *node) jsonLines(records []admin.Record) (lines []byte) {
	for _, r := range records {
		line, err := json.Marshal(r)
		n.w.check(err)
		lines = slices.Concat(lines, line, []byte{'\n'})
	}
	return lines
}

// restore is for a relay that has stopped.
func (n *node) restore() {
	n.w.note("%s is restored", n.name)
	n.w.check(os.RemoveAll(n.home))
	_, err := home.Restore(n.home, bytes.NewReader(n.backup.file), home.Lock{})
	n.w.check(err)
	n.lost(n.backup.eventsUpTo)
	for name, off := range n.backup.mayBeOff {
		n.w.retention.mayBeOff[name] = n.w.retention.mayBeOff[name] || off
	}
}

// toggleBan bans a publisher at this relay, or lifts the ban.
func (n *node) toggleBan(p *publisher) {
	request := admin.ListRequest{Target: p.id.Credential.ID().String()}
	// While the call is under way, the ban may or may not hold.
	p.bans.set("in doubt", true)
	defer p.bans.set("in doubt", false)
	if !p.bans.holds(n.name) {
		n.w.note("%s bans %s", n.name, p.name)
		call(n, admin.Ban, request)
		p.bans.set(n.name, true)
		return
	}
	n.w.note("%s unbans %s", n.name, p.name)
	p.bans.set(n.name, false)
	call(n, admin.Unban, request)
}

// makeHomes does what `weir init` does for the first relay, and `weir issue --role relay` for the others.
func (w *world) makeHomes() {
	dir := w.t.TempDir()
	for _, n := range w.nodes {
		n.home, n.credentialName = filepath.Join(dir, n.name), n.name
	}
	first, err := home.Init(w.nodes[0].home, home.InitOptions{Now: time.Now().Add(-48 * time.Hour)})
	w.check(err)
	self, err := first.RelayIdentity()
	w.check(err)
	w.nodes[0].credentialName = self.Credential.Name()
	issuer, err := first.Issuer()
	w.check(err)
	w.operator, err = first.Identity()
	w.check(err)
	w.Organisation = tb.NewOrganisation(w.t).Below(issuer)
	for _, n := range w.nodes[1:] {
		id := w.Issue(n.name, tb.Role(identity.RoleRelay), tb.Publish("*"), tb.Subscribe("*"))
		w.check(home.Create(n.home, id, home.Lock{}, home.Settings{}))
	}
}
