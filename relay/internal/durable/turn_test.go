package durable

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/identity"
)

func TestIdentitiesGetEqualTimeHoweverManyReadersTheyHave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Service{slots: make(chan struct{}, 1)}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var (
			worked  [2]atomic.Int64
			running sync.WaitGroup
		)
		for i, readers := range []int{1, 64} {
			own, release := s.queue(queueKey{holder: identity.ID{byte(i)}}, 1)
			defer release()
			for range readers {
				running.Go(func() {
					for turn := s.takeTurn(ctx, own); turn != nil; turn = s.takeTurn(ctx, own) {
						for !turn.over() && turn.work(ctx) {
							time.Sleep(slice / 10)
							worked[i].Add(1)
						}
						turn.end()
					}
				})
			}
		}
		running.Wait()
		if one, many := worked[0].Load(), worked[1].Load(); one < many*9/10 || many < one*9/10 {
			t.Errorf("one reader took %d steps, and 64 of another identity took %d", one, many)
		}
	})
}
