package modeltest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

// answerTime is more than lies between sending a value and its relay's stamp.
const answerTime = 500 * time.Millisecond

func TestCurrentValuesAreTheModels(t *testing.T) {
	eachSeed(t, max(1, *seeds/6), func(w *world) { newKeyedWorld(w).run() })
}

// A keyedWorld is a world in which one relay's policy has given some types a key.
type keyedWorld struct {
	*world
	writers []*writer // also those that are revoked
	getter  party
	history history
	// mayLack says that a read may have a gap, and still must have every value.
	mayLack bool
}

type writer struct {
	party
	banned, revoked bool
}

func newKeyedWorld(base *world) *keyedWorld {
	w := &keyedWorld{world: base}
	stating := pick(base, w.nodes...)
	for _, n := range w.nodes {
		p := policy{more: smallLogs}
		if n == stating {
			p.more += keyTables
		}
		n.reload(p)
	}
	w.pause(spreading)
	for range 3 {
		w.addWriter()
	}
	w.getter = party{w: base, name: "getter", id: w.Issue("getter", tb.Subscribe(gauge), tb.Wide)}
	w.t.Cleanup(w.getter.hangUp)
	return w
}

func (w *keyedWorld) addWriter() {
	name := fmt.Sprint("w", len(w.writers))
	added := &writer{party: party{w: w.world, name: name, id: w.Issue(name, tb.Publish(gauge))}}
	w.writers = append(w.writers, added)
	w.t.Cleanup(added.hangUp)
}

func (w *keyedWorld) run() {
	steps := []func(*node){
		w.write, w.write, w.write, w.write, w.write, w.write, w.write, w.write, w.write, w.write,
		w.toggleBan, w.toggleBan, w.revoke, w.restart, w.writeWhileAway, w.writeWhileParted,
	}
	churnAt := w.random.IntN(*length)
	for i := range *length {
		pick(w.world, steps...)(w.running())
		if i == churnAt {
			pick(w.world, w.churn, w.churnWhileParted)(w.running())
		}
		w.pause(pick(w.world, pauses...))
		w.compare(w.running(), w.randomQuery())
	}
	w.compareEverywhere()
	w.restart(w.running())
	w.compareEverywhere()

	restored := w.running()
	restored.backUp(true)
	w.halt(restored)
	restored.restore()
	restored.start(policy{more: smallLogs})
	w.awaitMesh()
	w.mayLack = true // no relay knows that nothing came after the backup
	w.compareEverywhere()
	w.write(restored)
	w.compareEverywhere()
}

// connect gives a party a new connection, since the last may await a relay that has stopped.
func (p *party) connect(ctx context.Context, at *node) {
	p.hangUp()
	p.moveTo(at)
	p.w.check(p.dial(ctx))
}

// someWriter returns nil if all are banned.
func (w *keyedWorld) someWriter() *writer {
	able := slices.DeleteFunc(slices.Clone(w.writers), func(p *writer) bool { return p.banned || p.revoked })
	if len(able) == 0 {
		return nil
	}
	return pick(w.world, able...)
}

func (w *keyedWorld) write(at *node) { w.writeMany(at, 1+w.random.IntN(8), 0) }

// churn writes so much that the relay must compact a log.
func (w *keyedWorld) churn(at *node) { w.writeMany(at, 500, 10_000) }

func (w *keyedWorld) writeMany(at *node, count, padding int) {
	by, eventType := w.someWriter(), pick(w.world, gauge, gauge, sharing, ending)
	if by == nil {
		return
	}
	w.note("%s writes %d of %s at %s, from %d on", by.name, count, eventType, at.name, len(w.history))
	ctx, cancel := context.WithTimeout(context.Background(), healing)
	defer cancel()
	by.connect(ctx, at)
	defer by.hangUp()
	var receipts []client.Receipt
	for range count {
		v := &value{
			n: len(w.history), v: w.random.IntN(10), side: w.random.IntN(2), key: w.random.IntN(len(keySpellings)),
			eventType: eventType, by: by, deletes: w.chance(4), padding: padding, sent: time.Now(),
		}
		if padding > 0 {
			v.key %= 2 // so that the others' values have to be copied
		}
		v.spelling = pick(w.world, keySpellings[v.key]...)
		if padding == 0 {
			w.note("  %v", v)
		}
		send := by.client.Send
		if v.deletes {
			send = by.client.SendDelete
		}
		receipt, err := send(ctx, eventType, v.event())
		w.check(err)
		w.history, receipts = append(w.history, v), append(receipts, receipt)
	}
	for _, receipt := range receipts {
		w.check(receipt.Wait(ctx))
	}
	if padding > 0 && eventType == ending { // it may have taken long, so their ages are in doubt
		w.pause(valueLife + answerTime)
	}
}

func (w *keyedWorld) toggleBan(*node) {
	p := pick(w.world, w.writers...)
	p.banned = !p.banned
	w.note("%s is banned: %t", p.name, p.banned)
	for _, n := range w.nodes {
		if request := (admin.ListRequest{Target: p.id.Credential.ID().String()}); p.banned {
			call(n, admin.Ban, request)
		} else {
			call(n, admin.Unban, request)
		}
	}
}

func (w *keyedWorld) revoke(*node) {
	if p := w.someWriter(); p != nil {
		w.note("%s is revoked", p.name)
		call(w.nodes[0], admin.Revoke, admin.Target{Target: p.id.Credential.ID().String()})
		p.revoked = true
		w.addWriter()
		w.pause(spreading)
	}
}

// restart may also take the key out of the policy, which ends nothing.
func (w *keyedWorld) restart(n *node) {
	w.halt(n)
	n.start(pick(w.world, n.policy, policy{more: smallLogs}))
	w.awaitMesh()
}

// writeWhileAway has values replaced and deleted while a relay that may have them is down.
func (w *keyedWorld) writeWhileAway(n *node) {
	w.halt(n)
	w.write(w.running())
	q := allOf(gauge)
	if got, want, gap := w.get(w.running(), q); gap == nil && !slices.Equal(got, want) {
		w.t.Fatalf("without %s the values are %v and no gap, want %v", n.name, got, want)
	}
	n.start(n.policy)
	w.awaitMesh()
}

// whileParted does something while a relay is out of the others' reach.
func (w *keyedWorld) whileParted(n *node, do func()) {
	w.partition(n)
	do()
	for _, link := range w.links {
		w.mend(link)
	}
	w.awaitMesh()
}

func (w *keyedWorld) writeWhileParted(n *node) {
	w.whileParted(n, func() {
		for range 3 {
			w.write(w.running())
		}
	})
}

// churnWhileParted compacts away what the other relays have yet to read.
func (w *keyedWorld) churnWhileParted(n *node) {
	w.whileParted(n, func() {
		w.write(n)
		w.churn(n)
	})
}

func (w *keyedWorld) compareEverywhere() {
	for _, n := range w.nodes {
		w.compare(n, allOf(gauge))
	}
}

func (w *keyedWorld) compare(at *node, q query) {
	got, want, gap := w.get(at, q)
	if !slices.Equal(got, want) || gap != nil && !w.mayLack {
		w.t.Fatalf("%s has for %s %q the values %v (%v), want %v", at.name, q.eventType, q.text, got, gap, want)
	}
}

// get asks a relay and the model, and again if a value has ended meanwhile.
func (w *keyedWorld) get(at *node, q query) (got, want []int, gap error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	w.getter.connect(ctx, at)
	defer w.getter.hangUp()
	want = w.history.current(time.Now().Add(-answerTime), q)
	values, gap := w.getter.client.Get(ctx, q.eventType, q.text)
	if gap != nil && !errors.Is(gap, client.ErrGap) {
		w.t.Fatalf("%s refuses %s %q: %v", at.name, q.eventType, q.text, gap)
	}
	for _, m := range values {
		got = append(got, int(m.Event.Get("n").Int()))
	}
	slices.Sort(got)
	w.note("%s has for %s %q: %v (%v)", at.name, q.eventType, q.text, got, gap)
	if !slices.Equal(want, w.history.current(time.Now(), q)) {
		w.pause(answerTime)
		return w.get(at, q)
	}
	return got, want, gap
}
