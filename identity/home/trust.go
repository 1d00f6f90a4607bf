package home

import (
	"errors"
	"io/fs"
	"strings"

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

// Statements returns the successions and vouches that [Home.Roots] rests on.
func (h *Home) Statements() []string { return h.statements }

// SaveStatements replaces them, for when the home is next opened. Successions stay:
// the home's own credential may rest on one that a relay has not yet heard of.
func (h *Home) SaveStatements(statements []string) error {
	return h.change(func(h *Home) error {
		return writeFile(h.path(statementsFile), encodeWords(identity.MergeStatements(identity.Successions(h.statements), statements)))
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
