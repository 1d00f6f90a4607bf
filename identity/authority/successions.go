package authority

import (
	"crypto/ed25519"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
)

// These keep successions from filling a hello: our own roots, and the successors of another organisation's.
const maxRoots, maxSuccessors = 32, 8

// Successions returns the statements by which trusted roots have named their successors.
func (t *Trust) Successions() []string { return identity.Successions(t.Statements) }

// LearnSuccessions takes, from anyone's statements, those by which trusted roots name their
// successors. A link must show it a neighbour's before it judges that one's credential.
func (a *Authority) LearnSuccessions(now time.Time, statements []string) {
	if a.Trust().newSuccessions(now, statements) == nil {
		return
	}
	before := a.Trust()
	a.learn(now, func(h *learnedTrust) bool {
		more := a.Trust().newSuccessions(now, statements)
		h.Successions = slices.Concat(h.Successions, more)
		return more != nil
	})
	for _, other := range a.Trust().Trusted() {
		if len(other.Former) > len(before.Roots.Successors(other.FirstRoot())) {
			a.auditOwn(now, "trust", fmt.Sprintf("the root %s %q, which %s named as its successor", other.Root, other.Name, other.Former[len(other.Former)-1]))
		}
	}
}

// newSuccessions returns those of the statements that each bring t one more root.
func (t *Trust) newSuccessions(now time.Time, statements []string) (more []string) {
	unknown := slices.DeleteFunc(slices.Clone(statements), func(s string) bool { return identity.IsVouch(s) || slices.Contains(t.Statements, s) })
	if len(unknown) == 0 {
		return nil
	}
	_, believed := t.Roots.With(now, slices.Concat(t.Statements, unknown))
	believed = slices.DeleteFunc(believed, func(s string) bool { return !slices.Contains(unknown, s) })
	roots := t.Roots
	for _, s := range believed[:min(len(believed), maxRoots)] {
		next, _ := roots.With(now, slices.Concat(t.Statements, more, []string{s}))
		if t.mayFollow(roots, next) {
			roots, more = next, append(more, s)
		}
	}
	return more
}

// mayFollow reports whether next has one more root than roots, which there is room for and which no revoked root has named.
func (t *Trust) mayFollow(roots, next identity.Roots) bool {
	if own := len(next.Keys()); own > len(roots.Keys()) {
		return own <= maxRoots
	}
	return len(strings.Join(t.Statements, "")) < maxStatementBytes && slices.ContainsFunc(t.bundle.Trusted, func(other admin.Trusted) bool {
		was, is := append([]ed25519.PublicKey{other.Key}, roots.Successors(other.Root)...), next.Successors(other.Root)
		return len(is) == len(was) && len(is) <= maxSuccessors && !t.revoked.Has(identity.IDOf(was[len(was)-1]).String())
	})
}

// Trusted returns the other organisations that are vouched for, each by its latest root.
func (t *Trust) Trusted() (list []admin.Trusted) {
	for _, other := range t.bundle.Trusted {
		for _, key := range t.Roots.Successors(other.Root) {
			other.Former, other.Root, other.Key = append(other.Former, other.Root), identity.IDOf(key), key
		}
		list = append(list, other)
	}
	return list
}
