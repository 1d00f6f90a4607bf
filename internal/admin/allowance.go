package admin

// DefaultRate is the events a second that a credential allows, unless its terms say otherwise.
const DefaultRate = 5000

// DefaultByteRate goes with a rate of events: 1 KiB for each, and at least 1 MiB.
func DefaultByteRate(rate float64) float64 {
	if rate <= 0 {
		return 0
	}
	return max(1<<20, rate*(1<<10))
}
