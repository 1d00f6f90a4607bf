package authority

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
)

// causes say why each entry was revoked. Unlike the other records, they are read without a.writing.
type causes struct {
	mu      sync.Mutex
	byEntry map[string]*admin.RevocationCause
}

func causeBy(now time.Time, by *identity.Credential, reason string) admin.RevocationCause {
	return admin.RevocationCause{Time: now.UTC(), By: by.ID(), ByName: by.Name(), Reason: fmt.Sprintf("%.200s", reason)}
}

func (c *causes) add(r revocation) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byEntry == nil {
		c.byEntry = map[string]*admin.RevocationCause{}
	}
	cause := r.RevocationCause
	for _, entry := range r.Entries {
		if r.Root != (identity.ID{}) {
			entry = identity.RevokedUnder(r.Root, entry)
		}
		c.byEntry[entry] = &cause
	}
}

// RevocationCause returns what has revoked an id: its own revocation, or else that of an issuer or an invite above it.
func (a *Authority) RevocationCause(id identity.ID) *admin.RevocationCause {
	h, c := a.register.get(id), &a.revocations.causes
	home, err := identity.ParseID(h.Share)
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, entry := range slices.Concat([]string{id.String()}, h.Under) {
		found := c.byEntry[entry]
		if found == nil && err == nil {
			found = c.byEntry[identity.RevokedUnder(home, entry)]
		}
		if found != nil {
			cause := *found
			if i > 0 {
				cause.With = entry
			}
			return &cause
		}
	}
	return nil
}
