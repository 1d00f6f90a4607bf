package authority

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/names"
	"github.com/weir-relay/weir/internal/wire"
)

// This file decides which name a newcomer gets. All of it needs a.writing and the lock of the names.

// nameFor returns the name of an invite's next holder, who may have asked for one.
func (a *Authority) nameFor(now time.Time, t *Trust, i *invite, asked string) (string, *wire.Refusal) {
	switch {
	case i.Uses == 1 && asked != "" && asked != i.Name:
		return "", wire.Refuse(wire.Invalid, "this token is for the name %q alone; leave out --name, or ask for a token with several uses", i.Name)
	case i.Uses == 1:
		if err := a.names.CheckFree(i.Name, "", t.standing(now, identity.ID{})); err != nil {
			return "", wire.Refuse(wire.NotGranted, "the token cannot be used until the relay's operator sees to this: %v", err)
		}
		return i.Name, nil
	case asked != "":
		if err := names.CheckForm(asked); err != nil {
			return "", wire.Refuse(wire.Invalid, "%v", err)
		}
		if !a.freeForStranger(now, t, asked, i.ID) || a.keptForRule(asked) {
			return "", wire.Refuse(wire.NotGranted, "the name %.80q is taken, or looks like one that is; choose another, or leave out --name", asked)
		}
		return asked, nil
	}
	if err := names.CheckForm(i.Name); err != nil {
		return "", wire.Refuse(wire.NotGranted, "ask the relay's operator for a new token, since %v", err)
	}
	for i.number = max(i.number, i.Before+i.Used+1); ; i.number++ {
		if name := i.numbered(i.number); a.freeForStranger(now, t, name, i.ID) {
			return name, nil
		}
	}
}

func (i *invite) numbered(n int) string { return fmt.Sprintf("%s-%d", i.Name, n) }

// freeForStranger reports whether a name that the operator did not choose would give nothing to
// one who comes by the invite or rule with this label.
func (a *Authority) freeForStranger(now time.Time, t *Trust, name, label string) bool {
	for _, e := range a.names.Like(name) {
		switch {
		case e.Holder == inviteEntry(label) && e.Name == name:
		case isJob(label) && strings.HasPrefix(e.Holder, inviteEntry(jobPrefix)) && e.Revoked(t.revoked): // the rule that this one replaces
		case now.Before(e.Until), e.Revoked(t.revoked):
			return false
		}
	}
	looks := names.LooksOf(name)
	like := func(other string) bool { return looks.Like(names.LooksOf(other)) }
	// Commands take a label before a name.
	if a.invites[name] != nil || name == openInvite || slices.ContainsFunc(names.Own, like) || slices.ContainsFunc(t.standing(now, identity.ID{}).Partners, like) {
		return false
	}
	for _, i := range a.invites {
		if i.keeps(now, t, looks, i.ID == label) {
			return false
		}
	}
	return true
}

// keeps reports whether the invite has promised a name. A shared one keeps its own name for good,
// since that stands for all its holders in `weir revoke`.
func (i *invite) keeps(now time.Time, t *Trust, name names.Looks, own bool) bool {
	if i.looks == (names.Looks{}) {
		i.looks = names.LooksOf(i.Name)
	}
	rest, found := name.CutPrefix(i.looks)
	if !found {
		return false
	}
	open := i.state(now, t) == "open"
	if name.Like(i.looks) {
		return open || i.Uses > 1
	}
	digits, numbered := strings.CutPrefix(rest, "-")
	n, err := strconv.Atoi(digitsByLook.Replace(digits))
	return open && !own && i.Uses > 1 && numbered && err == nil && n > i.Before && n <= i.Before+i.Uses
}

// digitsByLook undoes what [names.LooksOf] makes of the digits.
var digitsByLook = strings.NewReplacer("l", "1", "o", "0")
