package gossip_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/quota"
	"github.com/weir-relay/weir/relay/internal/gossip"
)

// A tally is a value of which the highest count wins.
type tally struct {
	name   string
	count  int
	expiry time.Time
}

type tallies struct{}

func (tallies) Key(t tally) string       { return t.name }
func (tallies) Expiry(t tally) time.Time { return t.expiry }
func (tallies) Compare(a, b tally) int   { return strings.Compare(a.name, b.name) }

func (tallies) Merge(_ time.Time, held, heard tally) tally {
	if heard.count > held.count {
		return heard
	}
	return held
}

func (tallies) Charges(t tally) []quota.Charge {
	return []quota.Charge{{Amount: t.count, Limit: 10, Rate: 1, Burst: 4}}
}

func drain(f *gossip.Feed[string, tally]) (sent string) {
	for t, ok := f.Next(); ok; t, ok = f.Next() {
		sent += fmt.Sprint(t.name, t.count)
	}
	return sent
}

func TestATableHoldsAPayerToItsQuotaAndRate(t *testing.T) {
	table, now := gossip.NewTable(tallies{}), time.Now()
	offer := func(name string, count int, fits bool) {
		t.Helper()
		if over := table.Offer(now, tally{name, count, now.Add(time.Minute)}, identity.ID{}); (over == nil) != fits {
			t.Errorf("%s at %d overdraws %+v", name, count, over)
		}
	}
	offer("a", 6, true)
	offer("b", 5, false)
	offer("a", 7, true) // the 6 are refunded
	offer("a", 7, true) // no news, and so free
	offer("b", 1, true)
	offer("b", 2, true)
	offer("b", 3, false)
	now = now.Add(time.Second)
	offer("b", 3, true)
	now = now.Add(time.Minute - time.Second)
	if expired, next := table.Expire(now); len(expired) != 1 || next.Sub(now) != time.Second {
		t.Errorf("%v expired, and the next will in %v", expired, next.Sub(now))
	}
	offer("c", 7, true)
}

func TestAFeedSendsTheLatestOfEachKeyAndNoEcho(t *testing.T) {
	table, now, sender := gossip.NewTable(tallies{}), time.Now(), identity.ID{1}
	for _, name := range []string{"c", "a", "b"} {
		table.Put(tally{name: name, count: 1})
	}
	back, onward := table.Follow(sender, nil), table.Follow(identity.ID{2}, nil)
	if sent := drain(back); sent != "a1b1c1" {
		t.Errorf("a new neighbour is sent %s", sent)
	}
	onward.Next()
	table.Offer(now, tally{name: "d", count: 1}, sender)
	table.Offer(now, tally{name: "d", count: 2}, sender)
	if echo, sent := drain(back), drain(onward); echo != "" || sent != "d2b1c1" {
		t.Errorf("the sender is sent %q, and the other %q", echo, sent)
	}
}

func TestAFeedThatFallsFarBehindMissesNothing(t *testing.T) {
	const many = 12_000
	table := gossip.NewTable(tallies{})
	feed, sent := table.Follow(identity.ID{1}, nil), map[string]bool{}
	drain(feed)
	for i := range many {
		value := tally{name: fmt.Sprint(i), count: 1}
		table.Put(value)
		table.Spread(value, identity.ID{})
	}
	for value, ok := feed.Next(); ok; value, ok = feed.Next() {
		sent[value.name] = true
	}
	if len(sent) != many {
		t.Errorf("%d values were sent", len(sent))
	}
}

// The race detector judges this test too.
func TestFeedsThatStartBesideChangesMissNothing(t *testing.T) {
	const many = 500
	table, done := gossip.NewTable(tallies{}), make(chan struct{})
	var followers sync.WaitGroup
	for i := range many {
		value := tally{name: fmt.Sprint(i), count: 1}
		table.Put(value)
		table.Spread(value, identity.ID{})
		if i%100 > 0 {
			continue
		}
		followers.Go(func() {
			wake := make(chan struct{}, 1)
			feed, sent := table.Follow(identity.ID{1}, wake), map[string]bool{}
			for last := false; !last; {
				select {
				case <-wake:
				case <-done:
					last = true
				}
				for value, ok := feed.Next(); ok; value, ok = feed.Next() {
					sent[value.name] = true
				}
			}
			if len(sent) != many {
				t.Errorf("%d values were sent", len(sent))
			}
		})
	}
	close(done)
	followers.Wait()
}
