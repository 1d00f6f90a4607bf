package identity

import "time"

// Ends returns when the credentials of a root end, if it has a successor.
func (r Roots) Ends(root ID) (time.Time, bool) {
	i := r.find(root)
	if i < 0 {
		return time.Time{}, false
	}
	return r.anchors[i].end, !r.anchors[i].end.IsZero()
}
