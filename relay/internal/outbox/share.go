package outbox

// OfferShare is [Outbox.Offer] for a frame that another party has caused. It also refuses one that
// would give that party more than share bytes of the queue, so that there is room for the others.
func (o *Outbox) OfferShare(frame []byte, party string, share int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.finishing || o.shares[party]+len(frame) > share || !o.spares(len(frame)) {
		return false
	}
	if o.shares == nil {
		o.shares = map[string]int{}
	}
	o.shares[party] += len(frame)
	o.push(item{bytes: frame, party: party})
	return true
}

// returnShare needs o.mu.
func (o *Outbox) returnShare(it *item) {
	o.shares[it.party] -= len(it.bytes)
	if o.shares[it.party] == 0 {
		delete(o.shares, it.party)
	}
}
