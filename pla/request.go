package pla

// requestSuffix ends the id of every stream of requests. So a signature covers that an event is
// a request, in a place where a reader or a log that knows no requests sees nothing new.
const requestSuffix = "request"

// ForRequests returns the id for a stream of requests that starts like id.
func (id StreamID) ForRequests() StreamID {
	copy(id[len(id)-len(requestSuffix):], requestSuffix)
	return id
}

// HasRequests reports whether the events of the stream are requests.
func (id StreamID) HasRequests() bool { return id == id.ForRequests() }

// Salt returns the unpredictable bytes that were signed with a leaf. Only those who have been
// sent the leaf know them.
func (l *Leaf) Salt() [saltSize]byte { return [saltSize]byte(l.salted) }
