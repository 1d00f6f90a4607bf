package recording

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// A playback takes a gate through a recording.
type playback struct {
	*player
	asksZones bool
	segment   uint64
	conns     map[uint64]*conn
	streams   map[streamKey]*stream
	opened    int // streams so far
	burst     admission.Burst

	lost       int64
	gaps, torn int
}

func isHeader(line []byte) bool { return bytes.HasPrefix(line, []byte(headerStart)) }

func playRecording(in *lines, policy *policies.Policy) (*player, error) {
	pb := &playback{player: newPlayer(policy), asksZones: len(policy.Blacklist.Config().Zones) > 0, conns: map[uint64]*conn{}, streams: map[streamKey]*stream{}}
	if pb.asksZones {
		pb.warnings = append(pb.warnings, "a replay asks no DNS blacklist, so the policy's zones answer as the recording relay's did")
	}
	var before int    // lines of earlier segments
	var damaged error // forgiven if it is the last line of its segment
	for more := true; more; more = in.next() {
		var err error
		switch {
		case isHeader(in.text):
			before, damaged, err = in.number-1, nil, pb.begin(in.text)
		case damaged != nil:
			return nil, damaged
		default:
			err = pb.line(in.text)
		}
		if err == nil {
			continue
		}
		damaged = fmt.Errorf("segment %d, line %d: %w", pb.segment, in.number-before, err)
		if pb.torn++; !errors.Is(err, errDamaged) {
			return nil, damaged
		}
	}
	pb.finishStreams(true)
	pb.warn()
	return pb.player, in.err()
}

var errDamaged = errors.New("the record is damaged; delete that line, or replay the other segments")

func (pb *playback) begin(text []byte) error {
	var h header
	if json.Unmarshal(text, &h) != nil {
		return errDamaged
	}
	last := pb.segment
	if pb.segment = h.Segment; h.Format != format {
		return fmt.Errorf("the recording has format %d, and this weir reads only format %d; upgrade weir", h.Format, format)
	}
	if h.Segment <= last {
		return fmt.Errorf("it comes after segment %d; give the segments of one recording, oldest first", last)
	}
	if last != 0 && h.Segment != last+1 {
		pb.gaps++
	}
	if !h.Follows || h.Segment != last+1 {
		for _, id := range slices.Sorted(maps.Keys(pb.conns)) {
			pb.conns[id].close()
		}
		clear(pb.conns)
	}
	pb.now = later(pb.now, h.Time)
	return nil
}

func (pb *playback) line(text []byte) error {
	rec := new(record)
	if json.Unmarshal(text, rec) != nil || rec.Op == "" {
		return errDamaged
	}
	if pb.advance(rec.Time, len(pb.conns)+len(pb.streams)) {
		pb.finishStreams(false)
		for _, c := range pb.conns {
			c.expire()
		}
	}
	c := pb.conns[rec.Conn]
	switch {
	case rec.Op == opLost:
		pb.lost += rec.Lost
	case rec.Op == opRefusal && rec.Refusal != nil:
		pb.refused(rec.Refusal)
	case rec.Op == opConnect && c == nil:
		c = &conn{link: link{player: pb.player, party: new(party)}, playback: pb, segment: pb.segment}
		pb.conns[rec.Conn] = c
		return c.play(rec)
	case c == nil, rec.Carried && c.segment != pb.segment:
	case rec.Op == opClose:
		c.close()
		delete(pb.conns, rec.Conn)
	case rec.Op == opPublish:
		return c.playPacket(rec)
	default:
		return c.play(rec)
	}
	return nil
}

// refused takes the relay's word on credentials, which no policy has a say in. The
// gate comes to every other refusal anew.
func (pb *playback) refused(r *refusal) {
	if r.Name != "" && r.Events == 0 && slices.Contains([]wire.Reason{wire.Untrusted, wire.Expired, wire.Revoked}, r.Reason) {
		p := pb.party(r.ID, r.Name)
		p.count(&p.RefusedRequests, &wire.Refusal{Reason: r.Reason, Message: r.Message}, 1)
	}
}

func (pb *playback) warn() {
	for _, w := range []struct {
		count int64
		text  string
	}{
		{pb.lost, "records that the relay could not write, and that are missing here"},
		{int64(pb.gaps), "gaps where segments are missing"},
		{int64(pb.torn), "segments whose last record is unfinished, and was left out"},
	} {
		if w.count > 0 {
			pb.warnings = append(pb.warnings, fmt.Sprintf("%s: %d", w.text, w.count))
		}
	}
}
