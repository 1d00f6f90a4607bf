package session

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/issuance"
)

const (
	// revokedPerFrame keeps a trust frame well within the size of a frame.
	revokedPerFrame = 4096
	// revocationWork is charged for each one sent at a handshake, which bounds how
	// many long lists one identity can have queued.
	revocationWork = 5 * time.Microsecond
)

// trustState keeps a session's credential alive, and the client's trust up to date.
type trustState struct {
	mu      sync.Mutex // held for a whole review, so that stopping waits for one
	timer   *time.Timer
	stopped bool
	told    *authority.Trust

	asking     sync.WaitGroup     // the issuer's relay for a renewal
	stopAsking context.CancelFunc // nil unless that is under way
}

// CheckTrust brings the session in line with what the authority now trusts.
func (s *session) CheckTrust() {
	if s.welcomed.Load() {
		_ = s.review(false) // it ends the session itself
	}
}

// renewNow answers a client that asks for a renewal.
func (s *session) renewNow() *wire.Refusal {
	if r := s.relay.Issuance.RenewNow(s.peer.Credential()); r != nil {
		return r
	}
	return s.review(true)
}

// review gives the client any renewal, or ends the session if its credential no longer holds. It sets a
// timer for the next time that either can happen. Unless the client has asked, a new root waits for [issuance.RootKnownAt].
func (s *session) review(asked bool) *wire.Refusal {
	st := &s.trust
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.stopped {
		return nil
	}
	now, cred := time.Now(), s.peer.Credential()
	known, r := s.relay.Issuance.Authenticate(now, cred)
	if r == nil {
		r = s.checkLocal(now)
	}
	trust := s.relay.Authority.Trust() // which has the root of any renewal
	restated := !slices.Equal(trust.Statements, st.told.Statements)
	if _, foreign := cred.Voucher(); r == nil && (known.Regranted || foreign && restated) {
		r = issuance.ErrTrustChanged // its grants or its end may be others now
	}
	if r != nil && known.Ask {
		r = issuance.ErrTrustChanged // the next connection waits for a renewal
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
	if moves := issuance.RootKnownAt(known.Credential); !asked && known.Credential.Root() != cred.Root() && now.Before(moves) && moves.Before(cred.Expires()) {
		known.Credential, known.Review = cred, moves
	}
	if known.Credential != cred {
		s.tap.Identify(now, known.Credential, known.FirstSeen, trust)
		s.peer.Renew(now, known.Credential)
		s.Out.Control(wire.AppendFrame(nil, wire.KindRenewed, []byte(known.Credential.String())))
	}
	if known.Ask {
		s.askIssuer(known.Credential)
		known.Review = known.Credential.Expires()
	}
	if st.timer == nil {
		st.timer = time.AfterFunc(time.Hour, s.CheckTrust)
	}
	st.timer.Reset(known.Review.Sub(now))
	return nil
}

// askIssuer reviews the session again once the issuer's relay has answered, or has failed to. It needs s.trust.mu.
func (s *session) askIssuer(cred *identity.Credential) {
	st := &s.trust
	if st.stopAsking != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	st.stopAsking = cancel
	st.asking.Go(func() {
		defer cancel()
		s.relay.Issuance.Renew(ctx, cred)
		st.mu.Lock()
		st.stopAsking = nil
		st.mu.Unlock()
		s.CheckTrust()
	})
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
	defer st.asking.Wait()
	st.mu.Lock()
	defer st.mu.Unlock()
	st.stopped = true
	if st.stopAsking != nil {
		st.stopAsking()
	}
	if st.timer != nil {
		st.timer.Stop()
	}
}
