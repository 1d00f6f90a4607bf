package async

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestATimeoutEndsItsChildrenAsADeadlineDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const d = time.Second + 7
		began := time.Now()
		ctx, cancel := Timeout(t.Context(), d)
		defer cancel()
		child, stop := context.WithCancel(ctx)
		defer stop()
		<-child.Done()
		if took := time.Since(began); took != d || !errors.Is(child.Err(), context.DeadlineExceeded) {
			t.Errorf("after %v: %v", took, child.Err())
		}
	})
}
