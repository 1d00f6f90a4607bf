// Package modeltest drives three relays through random faults, on a virtual clock, and checks that
// durable readers get every acknowledged event once, or a gap that fits what happened to it.
// Likewise it checks current values against a naive model, with fewer of the seeds.
//
// A seed chooses the steps. Keys and the order of goroutines still vary, so repeat a seed that has
// failed with -count. For a long run, give each core a range of its own:
//
//	TMPDIR=/dev/shm go test ./relay/internal/modeltest -cpu 1 -timeout 1h -first 1 -seeds 500
package modeltest
