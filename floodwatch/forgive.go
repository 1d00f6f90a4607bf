package floodwatch

// Forgive forgets the evidence against a publisher. A pool cannot tell its members' parts
// apart, so those of a type in which the publisher had a verdict start afresh.
func (d *Detector) Forgive(publisher string) {
	for _, key := range d.tracks.Keys() {
		if key.party != publisher {
			continue
		}
		if k, ok := d.tracks.Peek(key); ok && k.hadVerdict() {
			d.dropPools(key)
		}
		d.tracks.Remove(key)
	}
}

func (d *Detector) dropPools(like tallyKey) {
	for _, key := range d.pools.Keys() {
		if key.window == like.window && key.schema == like.schema {
			d.pools.Remove(key)
		}
	}
}

func (k *track) hadVerdict() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.convicted
}
