package devices

import (
	"fmt"
	"net/netip"
	"regexp"
	"time"

	"github.com/weir-relay/weir/internal/lru"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/ratelimit"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// maxFailing is how many networks' failures are remembered.
const maxFailing = 1 << 14

var (
	failureLimit = ratelimit.Limit{Events: 1, Burst: 10}
	errWrong     = wire.Refuse(wire.Untrusted, "the user name or the password is wrong; use those from `weir device add`, or get a new password with `weir device reset`")
	// secretForm is that of a password or a token, which a user may give as the name by mistake.
	secretForm = regexp.MustCompile(`[A-Z2-7]{26}|(?i:weir1)|^eyJ`)
)

// failures has each network's budget for wrong logins. A right one is never charged or held up,
// so a guesser cannot lock out a device.
type failures struct {
	budgets lru.Shared[netip.Prefix, *ratelimit.Bucket]
}

func newFailures() *failures {
	budgets := lru.NewShared[netip.Prefix, *ratelimit.Bucket](maxFailing)
	return &failures{budgets}
}

// charge returns how long a network is to wait, if it has failed too often.
func (f *failures) charge(now time.Time, network netip.Prefix) (wait time.Duration) {
	budget, known := f.budgets.Get(network)
	if !known {
		budget = new(ratelimit.Bucket)
		budget.SetLimit(now, failureLimit)
		f.budgets.Add(network, budget)
	}
	return budget.Take(now, 1, 0)
}

// slowFailure returns r, unless the network has failed too often.
func (t *Table) slowFailure(addr netip.Addr, r *wire.Refusal) *wire.Refusal {
	if wait := t.failures.charge(time.Now(), t.setup.Policy.Load().RateLimit.Network(addr)); wait > 0 {
		return wire.Defer(wire.Rate, wait, "too many logins from this network have had a wrong user name or password; check both, and try again shortly")
	}
	return r
}

// fail returns the same refusal for a wrong name as for a wrong password, and tells only the operator which
// it was. d is nil for a wrong name.
func (t *Table) fail(addr netip.Addr, name string, d *device) *wire.Refusal {
	r := t.slowFailure(addr, errWrong)
	detailed := *r
	report := admission.Report{Refusal: &detailed, Addr: addr.Unmap()}
	switch {
	case d != nil:
		report.Credential = t.credential(d)
		detailed.Message = fmt.Sprintf("a login as %q had a wrong password; if the right one is lost, run `weir device reset`", name)
	case name == "":
		detailed.Message = "a login had no user name; give the device the name and the password from `weir device add`"
	case secretForm.MatchString(name):
		detailed.Message = "a login had a password or a token as its user name; give the device's name there"
	default:
		detailed.Message = fmt.Sprintf("a login had the user name %.64q, which no device here has; `weir device list` shows them", name)
	}
	t.setup.Monitor.Report(report)
	return r
}
