package journal_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/testing/testbed"
)

// awaitRemoval returns once the first event of a log is gone.
func (s *bed) awaitRemoval(eventType string) {
	for ctx := testbed.Context(s.t); ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		r := s.readAll(eventType)
		first := r.next()
		if r.leave(); first == gap {
			return
		}
	}
	s.t.Fatal("nothing was removed")
}

func TestRetentionByAge(t *testing.T) {
	testbed.Long(t)
	s := newBed(t, retaining)
	s.follow("behind", "").leave()
	current, picky := s.follow("current", ""), s.follow("picky", "n = 1 OR n = 3")
	pub := s.Raw(s.writer, "order")
	pub.Publish(pub.Header("order"), testbed.Count(0, 3)...)
	current.expect(0, 1, 2).leave()
	picky.expect(1).leave()

	s.Reload(strings.Replace(retaining, "24h", "1s", 1))
	s.awaitRemoval("order")
	s.Reload(retaining)
	s.publish("order", 3, 5)
	s.follow("behind", "").expect(gap, 3).leave()
	s.follow("behind", "").expect(4)
	s.follow("current", "").expect(3, 4)
	s.follow("picky", "n = 1 OR n = 3").expect(3)
}

func TestRetentionBySize(t *testing.T) {
	testbed.Long(t)
	const events, rare = 50, "n = 0 OR n = 100"
	s := newBed(t, retaining+`retain_size = "4MiB"`)
	s.follow("behind", "").leave()
	s.follow("picky", rare).leave()
	pub := s.Dial(s.writer)
	send := func(first, end int) {
		for n := first; n < end; n++ {
			check(t, pub.Publish(testbed.Context(t), "order", padded(n)))
		}
	}
	send(0, 30)
	// This reader passes 28 events that it does not want, and most of those are then removed.
	s.follow("picky", "n = 0 OR n = 29").expect(0, 29).leave()
	send(30, events)
	s.publish("order", 100, 101)
	s.follow("picky", rare).expect(100)

	r := s.follow("behind", "").expect(gap)
	oldest := r.next()
	if kept := events - oldest; kept < 38 || kept > 41 {
		t.Fatalf("4 MiB hold %d events of 100 kB", kept)
	}
	testbed.ExpectCount(t, r.Subscription, oldest+1, events)
	r.expect(100)
}

func TestSubtypes(t *testing.T) {
	testbed.Long(t)
	s := newBed(t, retaining+`
[[type]]
name = "order.bulk"
retain_size = "4MiB"
[[type]]
name = "order.draft"
retain = "0"
`)
	s.publish("order", 0, 1)
	s.publish("order.paid", 1, 2)
	s.publish("order.draft", 2, 3)
	pub := s.Dial(s.writer)
	for n := 100; n < 145; n++ {
		check(t, pub.Publish(testbed.Context(t), "order.bulk.x", padded(n)))
	}
	s.publish("order.paid", 3, 4)
	s.readAll("order.paid").expect(1, 3)
	s.readAll("order.bulk").expect(gap)

	// The parent's reader gets both logs, and the full one has pushed nothing out of the other.
	var small []int
	gaps, last, r := 0, 0, s.readAll("order")
	for len(small) < 3 || last < 144 {
		switch n := r.next(); {
		case n == gap:
			gaps++
		case n < 100:
			small = append(small, n)
		case last > 0 && n != last+1:
			t.Fatalf("%d follows %d", n, last)
		default:
			last = n
		}
	}
	if gaps != 1 || !slices.Equal(small, []int{0, 1, 3}) {
		t.Errorf("%d gaps, and of the parent's log %v", gaps, small)
	}

	for _, eventType := range []string{"order.draft", "chat", "*"} {
		_, err := s.dialReader().Follow(testbed.Context(t), eventType, "", client.From{Durable: "d"})
		if !errors.Is(err, client.ErrNotGranted) || !strings.Contains(err.Error(), `retain = "24h"`) {
			t.Errorf("following %s: %v", eventType, err)
		}
	}
}
