package event

import (
	"fmt"
	"slices"
	"sync"
)

// A nameSet finds a path that two members share. Most events are cleared by a
// small Bloom filter; only the rest have their names compared.
type nameSet struct {
	bits    [16]uint64
	suspect bool
}

func (n *nameSet) add(name string) {
	var h uint32
	if size := len(name); size > 0 {
		h = uint32(size) ^ uint32(name[0])<<8 ^ uint32(name[size/2])<<16 ^ uint32(name[size-1])<<24
	}
	h *= 0x9e3779b1
	word, bits := &n.bits[h>>28], uint64(1)<<(h>>22&63)|uint64(1)<<(h>>16&63)
	if *word&bits == bits {
		n.suspect = true
	}
	*word |= bits
}

var nameLists = sync.Pool{New: func() any { return new([]string) }}

// check takes the encoded members whose names were added.
func (n *nameSet) check(members string) error {
	if !n.suspect {
		return nil
	}
	list := nameLists.Get().(*[]string)
	names := (*list)[:0]
	defer func() {
		clear(names)
		*list = names
		nameLists.Put(list)
	}()
	for i := 0; i < len(members); {
		var f Field
		f, i = fieldAt(members, i)
		names = append(names, f.Name)
	}
	slices.Sort(names)
	for i := 1; i < len(names); i++ {
		if names[i] == names[i-1] {
			return fmt.Errorf("two members have the path %.80q; rename or remove one", names[i])
		}
	}
	return nil
}
