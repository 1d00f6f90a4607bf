package sealed

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/internal/varint"
)

// This file works on an event's binary form, as docs/reference/protocol.md gives it. A member
// there has its whole path, so it means the same wherever it is put.

var errMalformed = errors.New("the sealed fields are malformed")

func cutMember(b []byte) (member, path, rest []byte, ok bool) {
	if len(b) == 0 {
		return nil, nil, nil, false
	}
	path, rest, _ = varint.CutString(b[1:])
	_, rest, ok = varint.CutString(rest)
	return b[:len(b)-len(rest)], path, rest, ok
}

// A Choice says which fields are sealed. A path includes all that lies below it.
// $topic stays clear, as the type does.
type Choice struct {
	// Seal are the fields to seal, all of which each event must have.
	Seal []string
	// Clear, if there is no Seal, are the only fields not to seal.
	Clear []string
}

// under reports whether path is parent or lies below it.
func under(path, parent string) bool {
	rest, ok := strings.CutPrefix(path, parent)
	return ok && (rest == "" || rest[0] == '.')
}

// split parts valid members. Each hidden one follows the number of clear ones that lay
// between it and the hidden one before.
func (c *Choice) split(members []byte) (visible, hidden []byte, _ error) {
	visible, hidden = make([]byte, 0, len(members)), make([]byte, 0, len(members)+16)
	found, skipped := make([]bool, len(c.Seal)), uint64(0)
	for len(members) > 0 {
		member, path, rest, _ := cutMember(members)
		members = rest
		if string(path) != layout.Topic && c.hides(string(path), layout.Tag(member[0]).Form() == layout.Object, found) {
			hidden, skipped = append(binary.AppendUvarint(hidden, skipped), member...), 0
		} else {
			visible, skipped = append(visible, member...), skipped+1
		}
	}
	if i := slices.Index(found, false); i >= 0 {
		return nil, nil, fmt.Errorf("the event has no field %q to seal; check its spelling, name an array as a whole, or name the fields to leave clear instead", c.Seal[i])
	}
	return visible, hidden, nil
}

func (c *Choice) hides(path string, isObject bool, found []bool) (hidden bool) {
	if len(c.Seal) == 0 {
		return !slices.ContainsFunc(c.Clear, func(kept string) bool { return under(path, kept) || isObject && under(kept, path) })
	}
	for i, chosen := range c.Seal {
		if under(path, chosen) {
			found[i], hidden = true, true
		}
	}
	return hidden
}

// merge undoes split. Whatever hidden holds, every visible member is in the result as it was.
func merge(dst, visible, hidden []byte) ([]byte, error) {
	for len(hidden) > 0 {
		skip, following, ok := varint.Cut(hidden)
		if !ok {
			return nil, errMalformed
		}
		for range skip {
			member, _, rest, ok := cutMember(visible)
			if !ok {
				return nil, errMalformed
			}
			dst, visible = append(dst, member...), rest
		}
		member, path, rest, ok := cutMember(following)
		if !ok || string(path) == layout.Topic { // which no relay would have judged
			return nil, errMalformed
		}
		dst, hidden = append(dst, member...), rest
	}
	return append(dst, visible...), nil
}
