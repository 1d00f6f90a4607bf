package async

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestBackoffDoublesToItsMaxAndRespectsARetryTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := Backoff{First: 5 * time.Second, Max: 15 * time.Second}
		wait := func(retryAfter, least, most time.Duration) {
			t.Helper()
			start := time.Now()
			if !b.Wait(t.Context(), retryAfter) {
				t.Fatal("the wait was cut short")
			}
			if took := time.Since(start); took < least || took >= most {
				t.Errorf("waited %v, want from %v to %v", took, least, most)
			}
		}
		wait(0, time.Second, 5*time.Second)
		wait(0, 2*time.Second, 10*time.Second)
		wait(0, 3*time.Second, 15*time.Second)
		wait(time.Minute, time.Minute, time.Minute+12*time.Second)
		b.Reset()
		wait(0, time.Second, 5*time.Second)

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if b.Wait(ctx, 0) {
			t.Error("the wait outlasted its context")
		}
	})
}
