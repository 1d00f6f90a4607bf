package floodwatch

// Forgive forgets the evidence against a publisher. A pool cannot tell its members' parts
// apart, so those of a type in which the publisher had a verdict start afresh.
func (d *Detector) Forgive(publisher string) {
	forgiven := map[tallyKey]*track{}
	d.tracks.remove(func(key tallyKey, k *track) bool {
		if key.name == publisher {
			forgiven[key] = k
		}
		return key.name == publisher
	})
	for like, k := range forgiven {
		if k.hadVerdict() {
			d.pools.remove(func(key tallyKey, _ *pool) bool { return key.window == like.window && key.schema == like.schema })
		}
	}
}

func (k *track) hadVerdict() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.convicted
}
