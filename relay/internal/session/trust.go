package session

import (
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/wire"
)

const (
	// revokedPerFrame keeps a trust frame well within the size of a frame.
	revokedPerFrame = 4096
	// revocationWork is charged for each one sent at a handshake, which bounds how
	// many long lists one identity can have queued.
	revocationWork = 5 * time.Microsecond
)

var errTrustChanged = wire.Defer(wire.Unavailable, 0, "what the relay trusts has changed; connect again")

// trustState keeps a session's credential alive, and the client's trust up to date.
type trustState struct {
	mu      sync.Mutex // held for a whole review, so that stopping waits for one
	timer   *time.Timer
	stopped bool
	told    *authority.Trust
}

// CheckTrust brings the session in line with what the authority now trusts.
func (s *session) CheckTrust() {
	if s.welcomed.Load() {
		_ = s.review(false) // it ends the session itself
	}
}

// review renews the credential if that is due or forced, or ends the session if it no
// longer holds. It sets a timer for the next time that either can happen.
func (s *session) review(force bool) *wire.Refusal {
	st := &s.trust
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.stopped {
		return nil
	}
	now, cred, trust := time.Now(), s.peer.Credential(), s.relay.Authority.Trust()
	known, r := s.relay.Authority.Authenticate(now, cred, force)
	if r != nil && force {
		return r
	}
	restated := !slices.Equal(trust.Statements, st.told.Statements)
	if _, foreign := cred.Voucher(); r == nil && (known.Recovered || foreign && restated) {
		r = errTrustChanged // its grants or its end may be others now
	}
	if r != nil {
		s.peer.Report(r)
		s.End(r)
		return r
	}
	if restated {
		s.Out.Control(wire.AppendMessage(nil, wire.KindTrust, &wire.Trust{Statements: &trust.Statements}))
	}
	s.tellRevoked(trust.Log[len(st.told.Log):])
	st.told = trust
	if known.Credential != cred {
		s.tap.Identify(now, known.Credential, known.FirstSeen, trust)
		s.peer.Renew(now, known.Credential)
		s.Out.Control(wire.AppendFrame(nil, wire.KindRenewed, []byte(known.Credential.String())))
	}
	if st.timer == nil {
		st.timer = time.AfterFunc(time.Hour, s.CheckTrust)
	}
	st.timer.Reset(known.Review.Sub(now))
	return nil
}

func (s *session) tellRevoked(entries []string) {
	if _, foreign := s.peer.Credential().Voucher(); foreign {
		return // it would not believe them
	}
	for some := range slices.Chunk(entries, revokedPerFrame) {
		s.Out.Control(wire.AppendMessage(nil, wire.KindTrust, &wire.Trust{Revoked: some}))
	}
}

func (s *session) stopReviews() {
	st := &s.trust
	st.mu.Lock()
	defer st.mu.Unlock()
	st.stopped = true
	if st.timer != nil {
		st.timer.Stop()
	}
}
