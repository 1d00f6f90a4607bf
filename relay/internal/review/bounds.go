package review

// A usage is how much of something each sponsor has. The zero usage has nothing.
type usage struct {
	total     int64
	bySponsor map[string]int64
}

func (u *usage) add(sponsor string, n int64) {
	if u.bySponsor == nil {
		u.bySponsor = map[string]int64{}
	}
	u.total += n
	u.bySponsor[sponsor] += n
	if u.bySponsor[sponsor] == 0 {
		delete(u.bySponsor, sponsor)
	}
}

// free lets a sponsor have only half of what the others leave, so that a few cannot take all the room.
func (u *usage) free(sponsor string, each, total int64) int64 {
	own := u.bySponsor[sponsor]
	return min(each, (total-(u.total-own))/2) - own
}

// slots number the records of a table. Numbers are used again, since the store remembers every key
// that was ever deleted. The zero slots are all free.
type slots[T any] struct {
	used   map[int]*T
	lowest int // none below it is free
}

// free returns the lowest number that is not used. It stays free for whoever holds [Queue.writing].
func (s *slots[T]) free() int {
	for s.used[s.lowest] != nil {
		s.lowest++
	}
	return s.lowest
}

// set frees a slot if value is nil. It returns what was there.
func (s *slots[T]) set(slot int, value *T) (old *T) {
	if s.used == nil {
		s.used = map[int]*T{}
	}
	old = s.used[slot]
	if value != nil {
		s.used[slot] = value
	} else {
		delete(s.used, slot)
		s.lowest = min(s.lowest, slot)
	}
	return old
}
