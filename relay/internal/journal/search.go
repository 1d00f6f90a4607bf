package journal

import (
	"context"

	"github.com/weir-relay/weir/pla"
)

// Search calls found with each event or deletion of one signer that a log here has between two stamps.
func (j *Journal) Search(ctx context.Context, after, until int64, signer [32]byte, found func(stream pla.StreamID, seq uint64)) error {
	logs := j.Logs()
	if err := j.Sync(ctx, logs); err != nil {
		return err
	}
	var p pla.Packet
	for _, l := range logs {
		for r, at, end := (Reader{Log: l}), after, min(until, l.End().Stamp); at < end && ctx.Err() == nil; {
			b, err := r.Next(at)
			if err != nil {
				return err
			}
			for _, e := range b.Entries {
				if p.Parse(e.Packet) != nil || p.Signer != signer {
					continue
				}
				for i := range p.Leaves {
					found(p.Stream, seqOf(&p, i))
				}
			}
			at = b.Stamp
		}
	}
	return ctx.Err()
}
