package identity

import (
	"fmt"
	"math"

	"github.com/weir-relay/weir/pla"
)

// An Allowance is how fast a party may publish. A zero rate is no limit, and
// its burst is then zero too.
//
// When a credential is issued, a zero burst beside a rate becomes one second's
// worth, and for bytes at least the size of the largest packet.
type Allowance struct {
	Events    float64 // per second
	Burst     int     // events that may be sent at once
	Bytes     float64 // per second
	ByteBurst int     // bytes that may be sent at once
}

// The bounds keep a limiter's arithmetic in range on every platform.
const (
	minRate  = 1e-6
	maxRate  = 1e12
	maxBurst = math.MaxInt32
)

// WithDefaults returns a with the bursts that issuing gives it.
func (a Allowance) WithDefaults() Allowance {
	return Allowance{
		Events: a.Events, Burst: defaultBurst(a.Events, a.Burst, 1),
		Bytes: a.Bytes, ByteBurst: defaultBurst(a.Bytes, a.ByteBurst, pla.MaxSize),
	}
}

func defaultBurst(rate float64, burst int, least float64) int {
	switch {
	case rate == 0:
		return min(burst, 0) // a negative one is left for check to refuse
	case rate > 0 && burst == 0:
		return int(min(max(math.Ceil(rate), least), maxBurst))
	}
	return burst
}

func (a Allowance) check() error {
	if err := checkLimit("events", a.Events, a.Burst); err != nil {
		return err
	}
	return checkLimit("bytes", a.Bytes, a.ByteBurst)
}

func checkLimit(unit string, rate float64, burst int) error {
	switch {
	case rate == 0 && burst == 0:
		return nil
	case rate != 0 && (math.IsNaN(rate) || rate < minRate || rate > maxRate):
		return fmt.Errorf("%g %s a second is not a rate; use %g to %g, or 0 for no limit", rate, unit, minRate, maxRate)
	case rate == 0 || burst < 1 || burst > maxBurst:
		return fmt.Errorf("%d %s is not a burst; use 1 to %d, together with a rate", burst, unit, maxBurst)
	}
	return nil
}

// narrow returns the allowance that keeps within both a and b.
func (a Allowance) narrow(b Allowance) Allowance {
	return Allowance{
		Events: tighter(a.Events, b.Events), Burst: tighter(a.Burst, b.Burst),
		Bytes: tighter(a.Bytes, b.Bytes), ByteBurst: tighter(a.ByteBurst, b.ByteBurst),
	}
}

func tighter[N int | float64](a, b N) N {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
