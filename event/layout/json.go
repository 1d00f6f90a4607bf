package layout

import "github.com/weir-relay/weir/internal/varint"

// MaxDepth bounds the nesting of an event.
const MaxDepth = 32

// AppendJSON appends encoded members as one JSON object.
func AppendJSON(dst []byte, members string) []byte {
	var keyStarts [MaxDepth]int // where a key starts in its path, by depth
	open := 0
	dst = append(dst, '{')
	for i := 0; i < len(members); {
		tag := Tag(members[i])
		name, at := varint.StringAt(members, i+1)
		var text string
		text, i = varint.StringAt(members, at)
		for ; open > tag.Depth(); open-- {
			dst = append(dst, '}')
		}
		if dst[len(dst)-1] != '{' {
			dst = append(dst, ',')
		}
		dst = append(AppendQuoted(dst, name[keyStarts[open]:]), ':')
		if tag.Form() == Object {
			dst = append(dst, '{')
			open++
			keyStarts[open] = len(name) + 1
		} else {
			dst = AppendValue(dst, tag.Form(), text)
		}
	}
	for ; open >= 0; open-- {
		dst = append(dst, '}')
	}
	return dst
}
