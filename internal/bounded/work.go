// Package bounded limits computations whose cost a peer chooses.
package bounded

// Work is the steps that a computation may still take. Below zero, it has run out.
type Work int

// Spend takes n steps, and reports whether there were enough.
func (w *Work) Spend(n int) bool {
	*w -= Work(n)
	return *w >= 0
}
