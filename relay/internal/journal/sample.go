package journal

// A log is sampled at samplePlaces even steps, for placeEvents events at each. More places would
// cost memory, since the store loads some megabytes around each.
const samplePlaces, placeEvents = 4, 512

// Sample visits some of the batches that a log held when it was opened. visit returns how many
// events it has taken.
func (l *Log) Sample(visit func(*Batch) (events int)) error {
	last := l.loadedTo
	if last == 0 {
		return nil
	}
	span, err := l.stream.Load().Span()
	if err != nil || span.First > last {
		return err
	}
	step := 1 + (last-span.First)/samplePlaces
	for place := span.First; place <= last; place += step {
		left := placeEvents
		for seq := place; seq < min(place+step, place+placeEvents, last+1) && left > 0; seq++ {
			var b *Batch
			if seq, b, err = l.readFirst(seq, last); b == nil {
				return err
			}
			left -= visit(b)
		}
	}
	return nil
}
