package typeregistry

import (
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"
)

func TestTheTimeOfJudgingIsCharged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, judged := &pace{Limiter: rate.NewLimiter(changesPerSecond, 1100)}, 0
		for done, r := p.begin(); r == nil; done, r = p.begin() {
			time.Sleep(20 * changeTime)
			done()
			judged++
		}
		if judged != 54 { // each takes 21 of the burst, and half a second passes
			t.Errorf("%d slow schemas were judged in a row", judged)
		}
	})
}
