package devices

import (
	"context"
	"net/netip"
	"time"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
)

var errWork = wire.Refuse(wire.NotGranted, "open enrolment here takes a proof of work, which a device cannot give; "+
	"use `weir enroll`, or ask the relay's operator for the token of a shared invite")

// Enrol makes a device with an invite's token, as `weir enroll` would make a party. name may be empty.
// It judges the address by the lists and the rate of enrolments, and reports its own refusals.
func (t *Table) Enrol(ctx context.Context, addr netip.Addr, token, name string) (_ *Login, password string, _ *wire.Refusal) {
	// The caller's connection has paid for being opened.
	peer, r := t.setup.Gate.ConnectAdmin(time.Now(), addr, nil)
	if r != nil {
		return nil, "", r
	}
	defer func() { peer.Close(time.Now()) }()
	if r := peer.CheckEnrolment(time.Now()); r != nil {
		return nil, "", r
	}
	verdict := t.setup.Lists.Check(ctx, peer.Subject())
	if r := peer.CheckListing(time.Now(), verdict, false); r != nil {
		return nil, "", r
	}
	password, hash := admin.NewPassword()
	l, r := t.enrol(ctx, peer.Addr(), token, admin.DevicePassword{Name: name, Hash: hash}, maxEnrolled)
	if r != nil {
		peer.Report(r)
		return nil, "", r
	}
	return l, password, nil
}

// enrol refuses if the relay has most devices.
func (t *Table) enrol(ctx context.Context, addr netip.Addr, text string, wanted admin.DevicePassword, most int) (*Login, *wire.Refusal) {
	token, err := admin.ParseToken(text)
	if err != nil {
		return nil, wire.Refuse(wire.Invalid, "%v", err)
	}
	if !t.setup.Authority.Refresh(time.Now()).Roots.Trusts(token.Root) {
		return nil, wire.Refuse(wire.Untrusted, "the token is of another organisation; enrol at one of its relays")
	}
	if r := t.checkRoom(1, most); r != nil {
		return nil, r
	}
	stored, key := t.newRecord(wanted.Hash)
	request := &wire.Enrolment{Name: wanted.Name}
	if !token.Open() {
		request.Invite, request.Proof = admin.InviteID(token.SecretHash()), token.Proof(key, wanted.Name)
	}
	chain, r := t.setup.Issuance.EnrolDevice(ctx, addr, key, request)
	if r != nil && r.Work != nil && r.Work.Bits == 0 { // any nonce solves that
		request.Work = r.Work
		chain, r = t.setup.Issuance.EnrolDevice(ctx, addr, key, request)
	}
	switch {
	case r != nil && r.Work != nil:
		return nil, errWork
	case r != nil:
		return nil, r
	}
	cred, err := t.setup.Authority.Trust().Roots.Verify(chain)
	if err != nil || !cred.Key().Equal(key) || cred.Signer().CustodianID == "" {
		return nil, wire.Refuse(wire.Untrusted, "the issuer's relay gave no credential for a device; its operator should check that both relays run the same version of weir")
	}
	stored.describe(cred)
	if r := t.change(func() (bool, error) { return t.save(stored) }); r != nil {
		return nil, r
	}
	return t.Open(ctx, stored.Holder)
}
