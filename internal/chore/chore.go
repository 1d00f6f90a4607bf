// Package chore paces goroutines that work in the background.
package chore

import (
	"context"
	"time"
)

// Nudge wakes whoever reads c, which has room for one value, unless that is already due. It never waits.
func Nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Sleep reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
