package async

import (
	"runtime"
	"sync"
	"testing"
)

func TestQueueKeepsEachGoroutinesOrder(t *testing.T) {
	const each = 5000
	type item struct{ by, n int }
	var (
		q       Queue[item]
		next    [4]int
		pushers sync.WaitGroup
	)
	defer pushers.Wait()
	for by := range next {
		pushers.Go(func() {
			for n := range each {
				q.Push(item{by, n})
			}
		})
	}
	done := make(chan struct{})
	go func() { pushers.Wait(); close(done) }()
	var got []item
	for last := false; !last; runtime.Gosched() {
		select {
		case <-done:
			last = true
		default:
		}
		got = q.Drain(got)
	}
	for _, it := range got {
		if it.n != next[it.by] {
			t.Fatalf("got %+v where %d is due", it, next[it.by])
		}
		next[it.by]++
	}
	if len(got) != len(next)*each {
		t.Errorf("got %v of %d each", next, each)
	}
}
