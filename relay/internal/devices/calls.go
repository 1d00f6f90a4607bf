package devices

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

// A relay holds maxDevices. Enrolment stops at maxEnrolled, so that strangers leave room for the operator's.
const maxDevices, maxEnrolled = 100_000, 80_000

// change runs do under the lock, and then ends the connections whose password it has ended.
func (t *Table) change(do func() (ended bool, _ error)) *wire.Refusal {
	var ended bool
	unlock, err := t.lock()
	if err == nil {
		ended, err = do()
	}
	unlock()
	if ended {
		t.setup.Changed()
	}
	return t.setup.Records.Refusal(err)
}

// Add makes devices, and passes over those whose names cannot be given.
func (t *Table) Add(c admin.Caller, request admin.NewDevices) ([]admin.AddedDevice, *wire.Refusal) {
	if r := checkPasswords(request.Devices...); r != nil {
		return nil, r
	}
	if request.Token != "" {
		return t.addInvited(c, request)
	}
	if r := t.checkRoom(len(request.Devices), maxDevices); r != nil {
		return nil, r
	}
	var (
		added   []admin.AddedDevice
		refusal *wire.Refusal
	)
	r := t.change(func() (ended bool, _ error) {
		var wanted []authority.NewDevice
		for _, p := range request.Devices {
			if done, ok := t.alreadyAdded(c.Now, p); ok {
				added = append(added, done)
				continue
			}
			stored, key := t.newRecord(p.Hash)
			added = append(added, admin.AddedDevice{Name: p.Name, ID: identity.IDOf(key)})
			wanted = append(wanted, authority.NewDevice{Name: p.Name, Key: key, Keep: func(cred *identity.Credential) *wire.Refusal {
				stored.describe(cred)
				replaced, err := t.save(stored)
				ended = ended || replaced
				return t.setup.Records.Refusal(err)
			}})
		}
		var refused map[string]string
		refused, refusal = t.setup.Authority.AddDevices(c, request.Terms, wanted)
		for i, d := range added {
			if why := refused[d.Name]; why != "" {
				added[i] = admin.AddedDevice{Name: d.Name, Refused: why}
			}
		}
		return ended, nil
	})
	return added, cmp.Or(r, refusal)
}

// addInvited needs no issuer at this relay.
func (t *Table) addInvited(c admin.Caller, request admin.NewDevices) (added []admin.AddedDevice, _ *wire.Refusal) {
	for _, p := range request.Devices {
		if done, ok := t.alreadyAdded(c.Now, p); ok {
			added = append(added, done)
			continue
		}
		l, r := t.enrol(context.Background(), c.Addr, request.Token, p, maxDevices)
		switch {
		case r == nil:
			added = append(added, admin.AddedDevice{Name: l.Credential.HomeName(), ID: l.Credential.ID()})
			t.setup.Records.Audit(c.Entry("device", fmt.Sprintf("added %q, %s, by the invite %s", l.Credential.Name(), l.Credential.ID(), l.Credential.Claims().Invite)))
		case r.Temporary:
			return nil, r
		default:
			added = append(added, admin.AddedDevice{Name: p.Name, Refused: r.Message})
		}
	}
	return added, nil
}

// alreadyAdded finds a device that a request has made before, if its answer was lost.
func (t *Table) alreadyAdded(now time.Time, p admin.DevicePassword) (admin.AddedDevice, bool) {
	d := t.named(p.Name)
	if d == nil {
		return admin.AddedDevice{}, false
	}
	stored := d.record.Load()
	return admin.AddedDevice{Name: p.Name, ID: stored.ID}, stored.PasswordHash == [sha256.Size]byte(p.Hash) && t.setup.Authority.Party(now, stored.ID).Name != ""
}

func checkPasswords(passwords ...admin.DevicePassword) *wire.Refusal {
	seen := map[string]bool{}
	for _, p := range passwords {
		if len(p.Hash) != sha256.Size || seen[p.Name] || len(passwords) > admin.MaxNewDevices {
			return wire.Refuse(wire.Invalid, "a call takes up to %d devices, each with a name of its own and the SHA-256 hash of a password", admin.MaxNewDevices)
		}
		seen[p.Name] = true
	}
	return nil
}

// checkRoom makes room, if there is none, by forgetting the devices that can never log in again.
func (t *Table) checkRoom(more, most int) *wire.Refusal {
	full := func() bool {
		t.mu.RLock()
		defer t.mu.RUnlock()
		return len(t.byName)+more > most
	}
	if full() {
		t.swept.Do(func() { _ = t.change(t.forgetEnded) }) // the failure is logged
	}
	if full() {
		return wire.Refuse(wire.TooLarge, "the relay holds its limit of %d devices; its operator can revoke some, or use another relay", most)
	}
	return nil
}

// forgetEnded forgets a bounded number, since other changes wait meanwhile.
func (t *Table) forgetEnded() (ended bool, _ error) {
	const most = 1024
	now, forgotten := time.Now(), 0
	for _, stored := range t.all() {
		if state := t.setup.Authority.Party(now, stored.ID).State; state == "valid" || state == "renewable" || forgotten == most {
			continue
		}
		name := recordName(stored.Name)
		if err := t.stored.Delete(name); err != nil {
			return ended, err
		}
		ended = t.take(name, nil)
		forgotten++
	}
	return ended, nil
}

// Reset gives a device another password. The connections that were made with the old one have ended when it returns.
func (t *Table) Reset(c admin.Caller, p admin.DevicePassword) ([]admin.AddedDevice, *wire.Refusal) {
	if r := checkPasswords(p); r != nil {
		return nil, r
	}
	var (
		stored  record
		refusal *wire.Refusal
	)
	r := t.change(func() (bool, error) {
		stored, refusal = t.resettable(c, p.Name)
		if refusal != nil {
			return false, nil //nolint:nilerr // a refusal is no failure of the store
		}
		stored.PasswordHash = [sha256.Size]byte(p.Hash)
		ended, err := t.save(&stored)
		if ended {
			t.setup.Records.Audit(c.Entry("device", fmt.Sprintf("reset the password of %q, %s", stored.Name, stored.ID)))
		}
		return ended, err
	})
	return []admin.AddedDevice{{Name: stored.Name, ID: stored.ID}}, cmp.Or(r, refusal)
}

func (t *Table) resettable(c admin.Caller, name string) (record, *wire.Refusal) {
	d := t.named(name)
	if d == nil {
		id, found, r := t.setup.Authority.Find(name)
		if r != nil {
			return record{}, r
		}
		all := t.all()
		if i := slices.IndexFunc(all, func(stored *record) bool { return stored.ID == id }); found && i >= 0 {
			d = t.named(all[i].Name)
		}
	}
	if d == nil {
		return record{}, wire.Refuse(wire.Invalid, "this relay holds no device called %.80q; `weir device list` shows those that it does", name)
	}
	stored := *d.record.Load()
	if t.setup.Authority.Party(c.Now, stored.ID).State == "revoked" {
		return record{}, wire.Refuse(wire.Invalid, "%.80q is revoked, which cannot be undone; make it anew with `weir device add`", name)
	}
	// The change before this one may have revoked the caller.
	return stored, t.setup.Authority.Trust().Refuse(c.Now, c.Credential)
}

// List returns the devices, in the order of their names.
func (t *Table) List(now time.Time) (list []admin.Holder) {
	for _, stored := range t.all() {
		h := t.setup.Authority.Party(now, stored.ID).Holder
		h.Name = cmp.Or(h.Name, stored.Name)
		list = append(list, h)
	}
	slices.SortFunc(list, func(x, y admin.Holder) int { return cmp.Compare(x.Name, y.Name) })
	return list
}
