package pla

import (
	"errors"
	"math/rand/v2"
	"testing"
)

// The vectors hold the signatures on which Ed25519 rules disagree.
func TestABatchAgreesWithSingleChecks(t *testing.T) {
	var (
		packets []*Packet
		wanted  []error
		batch   Batch
	)
	key := publicOf(t, testKey)
	for _, v := range loadVectors(t).Packets {
		if p := new(Packet); p.Parse(v.Packet) == nil {
			packets, wanted = append(packets, p), append(wanted, p.Verify(key))
		}
	}
	random, allValid := rand.New(rand.NewPCG(5, 6)), 0
	for round := range 300 {
		var picks []int
		for size := random.IntN(12); len(picks) < size; {
			if i := random.IntN(len(packets)); round%2 == 0 || wanted[i] == nil || random.IntN(1000) == 0 {
				picks = append(picks, i)
				batch.Add(packets[i], key)
			}
		}
		results := batch.Verify(nil)
		for n, i := range picks {
			if !errors.Is(results[n], wanted[i]) {
				t.Fatalf("round %d: packet %d gave %v in a batch and %v alone", round, i, results[n], wanted[i])
			}
		}
		if len(picks) > 1 && errors.Join(results...) == nil {
			allValid++
		}
	}
	if allValid < 100 || errors.Join(wanted...) == nil {
		t.Fatalf("only %d batches were wholly valid, or no packet was invalid", allValid)
	}
}
