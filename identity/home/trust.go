package home

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/identity"
)

const (
	statementsFile = "trust.jwt"
	revokedFile    = "revoked.txt"
)

// readWords reads an optional file of one word a line.
func (h *Home) readWords(name string) ([]string, error) {
	text, err := readText(h.path(name))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, damaged(h.path(name), err)
	}
	return strings.Fields(text), nil
}

func encodeWords(words []string) []byte { return []byte(strings.Join(words, "\n") + "\n") }

// readTrust extends the anchors by what the home has learnt from its relay.
func (h *Home) readTrust(anchors identity.Roots) error {
	statements, err := h.readWords(statementsFile)
	h.roots, h.statements = anchors.With(time.Now(), statements)
	return err
}

// Statements returns the successions and vouches that [Home.Roots] rests on.
func (h *Home) Statements() []string { return h.statements }

// SaveStatements replaces them, for when the home is next opened. Successions stay:
// the home's own credential may rest on one that a relay has not yet heard of.
func (h *Home) SaveStatements(statements []string) error {
	return h.change(func(h *Home) error {
		// At the zero time no vouch holds, which leaves the successions.
		_, all := h.roots.With(time.Time{}, h.statements)
		for _, statement := range statements {
			if !slices.Contains(all, statement) {
				all = append(all, statement)
			}
		}
		return writeFile(h.path(statementsFile), encodeWords(all))
	})
}

// Revoked returns the revocations that the home has learnt of.
func (h *Home) Revoked() (identity.Revocations, error) {
	words, err := h.readWords(revokedFile)
	return identity.Revocations{}.With(words...), err
}

// SaveRevoked adds to the home's revocations. None is ever taken back.
func (h *Home) SaveRevoked(more identity.Revocations) error {
	return h.change(func(h *Home) error { return h.addRevoked(more) })
}

func (h *Home) addRevoked(more identity.Revocations) error {
	known, err := h.Revoked()
	if all := known.With(more.List()...); err == nil && all.Len() > known.Len() {
		return writeFile(h.path(revokedFile), encodeWords(all.List()))
	}
	return err
}
