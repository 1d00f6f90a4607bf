package meshtest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/store"
)

const retainJobs = `floodwatch.mode = "off"
type = [{name = "quake", retain = "24h"}]`

// retainingHub is the issuer's relay.
func (w *world) retainingHub() *node {
	hub := w.hub()
	hub.policy = retainJobs
	hub.Reload(retainJobs)
	return hub
}

func (w *world) workerID(name string, options ...tb.Option) *identity.Identity {
	return w.party(name, append([]tb.Option{tb.Subscribe("quake"), tb.Wide}, options...)...)
}

// A worker is a member of a group of quakes.
type worker struct {
	*client.Group
	t      *testing.T
	client *client.Client
	gaps   []string
}

func (n *node) tryJoin(id *identity.Identity, filterText string, options client.GroupOptions) (*worker, error) {
	c := n.Dial(id)
	ctx, cancel := context.WithTimeout(n.w.t.Context(), 10*time.Second)
	defer cancel()
	g, err := c.Join(ctx, "quake", filterText, options)
	return &worker{Group: g, t: n.w.t, client: c}, err
}

func (n *node) join(id *identity.Identity, options client.GroupOptions) *worker {
	n.w.t.Helper()
	k, err := n.tryJoin(id, "", options)
	tb.Check(n.w.t, err)
	return k
}

// next returns nil if no job comes for a while.
func (k *worker) next(wait time.Duration) *client.Job {
	k.t.Helper()
	ctx, cancel := context.WithTimeout(k.t.Context(), wait)
	defer cancel()
	for {
		job, err := k.Next(ctx)
		gap, isGap := errors.AsType[*client.Gap](err)
		switch {
		case isGap && !gap.Delayed:
			k.gaps = append(k.gaps, gap.Error())
		case isGap:
		case ctx.Err() != nil:
			return nil
		default:
			tb.Check(k.t, err)
			return job
		}
	}
}

func numberOf(job *client.Job) int { return int(job.Event.Get("n").Int()) }

func (k *worker) want(n, attempt int) *client.Job {
	k.t.Helper()
	job := k.next(15 * time.Second)
	if job == nil {
		k.t.Fatalf("no job came, want %d; the gaps were %q", n, k.gaps)
	}
	if numberOf(job) != n || job.Attempt != attempt {
		k.t.Fatalf("got attempt %d of %v, want attempt %d of %d", job.Attempt, job.Event, attempt, n)
	}
	return job
}

func (k *worker) ack(job *client.Job) {
	k.t.Helper()
	tb.Check(k.t, job.Ack(tb.Context(k.t)))
}

// drain fails unless just some jobs come, in any order, and gaps with some texts.
func (k *worker) drain(want []int, gaps ...string) {
	k.t.Helper()
	var got []int
	for job := k.next(8 * time.Second); job != nil; job = k.next(8 * time.Second) {
		got = append(got, numberOf(job))
		k.ack(job)
	}
	slices.Sort(got)
	told := strings.Join(k.gaps, "\n")
	if !slices.Equal(got, want) || len(gaps) == 0 && told != "" || slices.ContainsFunc(gaps, func(text string) bool { return !strings.Contains(told, text) }) {
		k.t.Fatalf("got %v and the gaps %q, want %v and %q", got, k.gaps, want, gaps)
	}
	k.gaps = nil
}

func (k *worker) leave() {
	k.t.Helper()
	tb.Check(k.t, errors.Join(k.Close(), k.client.Close()))
}

func (n *node) wantBacklog(want string) {
	n.w.t.Helper()
	var got []string
	for _, g := range ask(n, admin.Status, admin.None{})[0].Groups {
		got = append(got, fmt.Sprintf("%s/%s at %s: %d %d %d", g.Owner, g.Name, g.Home, g.Waiting, g.InFlight, g.SetAside))
	}
	if strings.Join(got, "; ") != want {
		n.w.t.Fatalf("%s has %q, want %q", n.name, got, want)
	}
}

func wantText(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want %q", err, text)
	}
}

func TestLeasesAttemptsAndJobsSetAside(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		hub, id := w.retainingHub(), w.workerID("ada")
		options := client.GroupOptions{Name: "g", Attempts: 3, Lease: 10 * time.Second}
		hub.store("quake", 100, 101) // before the group
		a, b := hub.join(id, options), hub.join(id, options)
		hub.store("quake", 0, 4)

		slow := a.want(0, 1)
		b.ack(b.want(1, 1))
		tb.Check(t, b.want(2, 1).Release(tb.Context(t)))
		poison := b.want(2, 1)
		hub.wantBacklog("ada/g at relay: 1 2 0")
		tb.Check(t, poison.Fail(tb.Context(t), "no"))
		b.ack(b.want(3, 1))
		b.want(2, 2)
		tb.Check(t, b.client.Close()) // without leaving, as if it had died
		b = hub.join(id, options)
		tb.Check(t, b.want(2, 3).Fail(tb.Context(t), "still no"))
		for range 4 {
			tb.Check(t, slow.Extend(tb.Context(t)))
			if job := b.next(8 * time.Second); job != nil {
				t.Fatalf("%v came", job.Event)
			}
		}
		again := b.want(0, 2)
		<-slow.Lost()
		wantText(t, slow.Extend(tb.Context(t)), "lease is lost")
		a.ack(slow)
		<-again.Lost()

		hub.restart()
		hub.wantBacklog("ada/g at relay: 0 0 1")
		var dead []client.DeadJob
		for d, err := range a.client.DeadJobs(tb.Context(t), "g") {
			tb.Check(t, err)
			dead = append(dead, d)
		}
		if len(dead) != 1 || dead[0].ID() != poison.ID() || dead[0].Attempts != 3 || dead[0].Why != "still no" || dead[0].Event.Get("n").Int() != 2 {
			t.Fatalf("set aside: %+v", dead)
		}
		a.leave()
		b.leave()
		c := hub.Dial(id)
		if n, err := c.RetryJobs(tb.Context(t), "g", poison.ID()); n != 1 || err != nil {
			t.Fatalf("retried %d: %v", n, err)
		}
		hub.restart()
		hub.wantBacklog("ada/g at relay: 1 0 0")
		a = hub.join(id, client.GroupOptions{Name: "g", Attempts: 1})
		tb.Check(t, a.want(2, 1).Fail(tb.Context(t), "never"))
		if n, err := c.DiscardJobs(tb.Context(t), "g"); n != 1 || err != nil {
			t.Fatalf("discarded %d: %v", n, err)
		}
		hub.restart()
		a.drain(nil)
		hub.wantBacklog("ada/g at relay: 0 0 0")
	})
}

func TestAGroupKeepsItsPlaceAndCountsItsBacklog(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		hub, id := w.retainingHub(), w.workerID("ada")
		a := hub.join(id, client.GroupOptions{Name: "g", InFlight: 2, Lease: time.Hour})
		hub.store("quake", 0, 6)
		first, second := a.want(0, 1), a.want(1, 1)
		a.ack(second)
		third := a.want(2, 1)
		hub.restart()
		a.ack(third)
		b := hub.join(id, client.GroupOptions{Name: "g"})
		b.drain([]int{3, 4, 5}) // a has taken up its first again
		tb.Check(t, first.Extend(tb.Context(t)))
		a.leave()
		b.want(0, 1)
		b.leave()

		p := hub.publisher()
		for n := 6; n < 3006; n += 500 {
			p.post("quake", tb.Count(n, n+500)...)
		}
		hub.wantBacklog("ada/g at relay: 3001 0 0")
		hub.restart()
		if got := hub.Metric(`weir_group_jobs{group="g",owner="ada",state="waiting"}`); got != 3001 {
			t.Errorf("the metrics have %d waiting", got)
		}
		hub.ban(p)
		b = hub.join(id, client.GroupOptions{Name: "g"})
		b.drain([]int{0}, "banned")
		hub.wantBacklog("ada/g at relay: 0 0 0")
	})
}

func TestAGroupBelongsToWhoeverMadeIt(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		hub := w.retainingHub()
		far := w.storing("far", "", "relay")
		ada, eve := w.workerID("ada"), w.workerID("eve")
		bob := w.party("bob", tb.Subscribe("quake: n >= 2"), tb.Wide)
		owner := hub.join(ada, client.GroupOptions{Name: "g", Members: []string{"bob"}, Attempts: 1})
		squatter, member := far.join(eve, client.GroupOptions{Name: "g"}), far.join(bob, client.GroupOptions{Name: "ada/g"})
		_, err := far.tryJoin(eve, "", client.GroupOptions{Name: "ada/g"})
		wantText(t, err, `"ada" has no group "g" of which this identity is a member`)
		_, err = far.tryJoin(ada, "n > 1", client.GroupOptions{Name: "g"})
		wantText(t, err, "has the type quake and no filter")
		_, err = far.tryJoin(bob, "", client.GroupOptions{Name: "ada/g", Members: []string{"eve"}})
		wantText(t, err, "only the group's owner sets")
		_, err = squatter.client.RetryJobs(tb.Context(t), "ada/g")
		wantText(t, err, "has no group")
		wantText(t, member.client.DeleteGroup(tb.Context(t), "ada/g"), "only the group's owner")

		hub.store("quake", 0, 4)
		squatter.drain(span(0, 4))
		member.drain([]int{2, 3})
		late := far.join(bob, client.GroupOptions{Name: "ada/g"})
		if late.drain(nil); !late.CaughtUp() {
			t.Error("jobs outside a member's grant keep it from catching up")
		}
		tb.Check(t, owner.want(0, 1).Fail(tb.Context(t), "no"))
		for d, err := range member.client.DeadJobs(tb.Context(t), "ada/g") {
			t.Errorf("outside its grant, the member saw %v, %v", d.Event, err)
		}
		hub.wantBacklog("ada/g at relay: 1 0 1; eve/g at far: 0 0 0")

		hub.join(ada, client.GroupOptions{Name: "g", Members: []string{}})
		_, err = member.Next(tb.Context(t))
		wantText(t, err, "no longer names this identity")

		rotated := w.workerID("ada", func(c *identity.Claims) { c.FirstID = ada.Credential.ID() })
		successor := far.join(rotated, client.GroupOptions{Name: "g"})
		successor.drain([]int{1})
		tb.Check(t, successor.client.DeleteGroup(tb.Context(t), "g"))
		_, err = owner.Next(tb.Context(t))
		wantText(t, err, "has been deleted")
		far.join(ada, client.GroupOptions{Name: "g", Since: time.Hour}).drain(span(0, 4))
		hub.wantBacklog("ada/g at far: 0 0 0; eve/g at far: 0 0 0")
	})
}

func TestAGroupTakesItsFilterInOtherWords(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		hub := w.retainingHub()
		far := w.storing("far", "", "relay")
		id, options := w.workerID("ada"), client.GroupOptions{Name: "g"}
		_, err := hub.tryJoin(id, "n>0 AND n<3", options)
		tb.Check(t, err)
		for _, other := range []string{"n > 0", "n > 1 AND n < 3", ""} {
			_, err = far.tryJoin(id, other, options)
			wantText(t, err, "and the filter")
		}
		k, err := far.tryJoin(id, "n < 3 AND n > 0", options)
		tb.Check(t, err)
		hub.store("quake", 0, 4)
		k.drain([]int{1, 2})
	})
}

func TestAGroupHasOneHomeAndOutlivesItsLoss(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		hub := w.retainingHub()
		b := w.storing("b", "", "relay")
		c := w.storing("c", "", "relay", "b")
		id, options := w.workerID("ada"), client.GroupOptions{Name: "g"}
		joined := make(chan *worker)
		go func() {
			k, err := c.tryJoin(id, "", options)
			if err != nil {
				t.Error(err)
			}
			joined <- k
		}()
		atB, atC := b.join(id, options), <-joined
		info, err := atB.client.DescribeGroup(tb.Context(t), "g")
		tb.Check(t, err)
		home, other, near, far := b, c, atB, atC
		if info.Home == "c" {
			home, other, near, far = c, b, atC, atB
		}

		hub.stop()
		other.restart()
		home.store("quake", 0, 2)
		other.store("quake", 2, 4)
		held := far.want(0, 1)
		near.drain([]int{1, 2, 3})
		_, err = other.tryJoin(id, "", client.GroupOptions{Name: "new"})
		wantText(t, err, "cannot reach the relay that has the issuer")

		other.stop() // a relay's end uses up no attempt
		near.want(0, 1)
		other.restart()
		far.ack(held)
		near.drain(nil)

		hub.restart()
		near.leave()
		home.stop()
		settle()
		hub.revoke(home.Identity)
		far.drain(nil, "made anew")
		other.store("quake", 4, 5)
		far.ack(far.want(4, 1))
		hub.wantBacklog("ada/g at " + other.name + ": 0 0 0")
	})
}

func TestARestoredRegisterMakesNoSecondGroupAndTellsOfALostOne(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		hub := w.retainingHub()
		b := w.storing("b", "", "relay")
		id, far, near := w.workerID("ada"), client.GroupOptions{Name: "far"}, client.GroupOptions{Name: "near"}
		dir, backup := filepath.Join(hub.Home, "store"), filepath.Join(t.TempDir(), "store")
		hub.stop()
		tb.Check(t, os.CopyFS(backup, os.DirFS(dir)))
		hub.restart()
		b.join(id, far).leave()
		hub.join(id, near).leave()

		b.stop()
		hub.stop()
		tb.Check(t, errors.Join(os.RemoveAll(dir), os.Rename(backup, dir)))
		s, err := store.Open(dir, slog.New(slog.DiscardHandler))
		tb.Check(t, err)
		tb.Check(t, errors.Join(s.Put("restored", fmt.Append(nil, time.Now().UnixNano())), s.Close()))
		hub.restart()
		_, err = hub.tryJoin(id, "", far)
		wantText(t, err, "which groups they keep")
		b.restart()
		hub.join(id, far).leave()
		hub.join(id, near).drain(nil, "if that lost a group of this name")
		hub.wantBacklog("ada/far at b: 0 0 0; ada/near at relay: 0 0 0")
	})
}

func TestAGroupTellsOfWhatExpiredWhileItHadNoMember(t *testing.T) {
	simulateAlone(t, func(_ *testing.T, w *world) {
		const policy = `type = [{name = "quake", retain = "1m"}]`
		a := w.storing("a", policy) // a mesh with no issuer's relay
		b := w.storing("b", policy, "a")
		id, options := w.workerID("ada"), client.GroupOptions{Name: "g"}
		a.join(id, options).leave()
		a.stop()
		b.store("quake", 0, 3)
		time.Sleep(3 * time.Minute)
		a.restart()
		time.Sleep(20 * time.Second)
		b.store("quake", 3, 4)
		a.restart()
		k := b.join(id, options)
		k.drain([]int{3}, "stored events are gone")
		k.leave()
		a.join(id, options).drain(nil)
	})
}

func TestAGroupTakesAnEventInTwoLogsOnceAndIsBounded(t *testing.T) {
	simulateAlone(t, func(t *testing.T, w *world) {
		hub := w.retainingHub()
		far := w.storing("far", "", "relay")
		id, publisher := w.workerID("ada"), w.party("publisher", tb.Publish("quake"))
		k := hub.join(id, client.GroupOptions{Name: "g"})
		var first pla.Header
		for i, at := range []*node{hub, far} {
			raw := at.Raw(publisher, "quake")
			h := raw.Header("quake")
			if i == 0 {
				first = h
			}
			h.Stream, h.Expiry = first.Stream, first.Expiry
			raw.Publish(h, tb.Count(0, 2+i)...)
			raw.NetConn().Close()
			k.drain([][]int{{0, 1}, {2}}[i])
			hub.restart()
		}

		var err error
		for i := 1; i <= 64; i++ {
			var g *client.Group
			if g, err = k.client.Join(tb.Context(t), "quake", "", client.GroupOptions{Name: fmt.Sprint("g", i)}); i < 64 {
				tb.Check(t, err)
				tb.Check(t, g.Close())
			}
		}
		wantText(t, err, "an identity may own 64 groups")
		_, err = hub.Dial(w.party("bob", tb.Subscribe("alert"), tb.Wide)).Join(tb.Context(t), "alert", "", client.GroupOptions{Name: "g"})
		wantText(t, err, "does not retain alert")
	})
}
