package main

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/authority"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/identity/names"
	"github.com/weir-relay/weir/relay"
)

// readNames returns the names that a home's issuer has given.
func readNames(h *home.Home, issuer *identity.Identity) (*names.Book, names.Standing, error) {
	book := names.New(h.NamesPath())
	revoked, err := h.Revoked()
	standing := names.Standing{Now: time.Now(), Revoked: revoked, Issuer: issuer.Credential, Partners: h.Roots().PartnerNames()}
	if err := errors.Join(err, book.Read()); err != nil {
		return nil, standing, err
	}
	var missing []names.Entry
	if !book.Exists() && h.HasStore() {
		if missing, err = storedNames(h, issuer); err != nil {
			note("warning: the names of those who enrolled are unknown until the relay has started again: %v", err)
		}
	}
	known := book.Holders()
	for _, e := range missing {
		known[e.Holder] = true
	}
	for _, c := range h.Issued(func(id identity.ID) bool { return known[id.String()] }) {
		if e := names.EntryOf(c); standing.Now.Before(e.Until) {
			missing = append(missing, e)
		}
	}
	if len(missing) > 0 {
		_ = book.Add(missing...) // it has them even if the home is read-only
	}
	return book, standing, nil
}

func storedNames(h *home.Home, issuer *identity.Identity) (_ []names.Entry, err error) {
	snapshot, err := relay.TakeSnapshot(context.Background(), h, false, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, snapshot.Close()) }()
	stored, err := snapshot.Records()
	if err != nil {
		return nil, err
	}
	return authority.StoredNames(h, issuer, stored)
}

func checkNames(h *home.Home) finding {
	const maxShown = 10
	issuer, err := h.Issuer()
	if err != nil {
		return found("names", checkFailed, "%v", err)
	}
	book, standing, err := readNames(h, issuer)
	if err != nil {
		return found("names", checkFailed, "%v", err)
	}
	if shared := book.Duplicates(standing); len(shared) > 0 {
		return found("names", checkWarned, "duplicates: %s (%d in all); a filter on such a name matches each party that has it, so find them with `weir ids` and revoke all but one",
			strings.Join(shared[:min(len(shared), maxShown)], ", "), len(shared))
	}
	return found("names", checkPassed, "no two live identities have the same")
}
