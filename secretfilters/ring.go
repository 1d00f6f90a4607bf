package secretfilters

// A ring is a link of a circular list, or the list's head, which has no owner.
// Unlike with container/list, one list can join another in one step.
type ring[T any] struct {
	prev, next *ring[T]
	owner      *T
}

// init makes r an empty list, or a link that is in none.
func (r *ring[T]) init(owner *T) { *r = ring[T]{r, r, owner} }

func (r *ring[T]) unlink() {
	r.prev.next, r.next.prev = r.next, r.prev
	r.prev, r.next = r, r
}

// push moves link from wherever it is to just before r: for a head, to the end.
func (r *ring[T]) push(link *ring[T]) {
	link.unlink()
	link.prev, link.next = r.prev, r
	r.prev.next, r.prev = link, link
}

// take moves all links of the list with the given head to just before r.
func (r *ring[T]) take(head *ring[T]) {
	if first, last := head.next, head.prev; first != head {
		first.prev, last.next = r.prev, r
		r.prev.next, r.prev = first, last
		head.prev, head.next = head, head
	}
}

// owners returns what is in the list with head r.
func (r *ring[T]) owners() (all []*T) {
	for link := r.next; link != r; link = link.next {
		all = append(all, link.owner)
	}
	return all
}
