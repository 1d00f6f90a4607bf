package recording

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/internal/textfile"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay/internal/admission"
)

// A recordingReplay takes a gate through a recording.
type recordingReplay struct {
	*replay
	asksZones bool
	segment   uint64
	conns     map[uint64]*recordedConn
	streams   map[streamKey]*stream
	opened    int // streams so far
	burst     admission.Burst

	lost       int64
	gaps, torn int
}

func isHeader(line []byte) bool { return bytes.HasPrefix(line, []byte(headerStart)) }

func playRecording(in *textfile.Lines, policy *policies.Policy) (*replay, error) {
	rr := &recordingReplay{replay: newReplay(policy), asksZones: len(policy.Blacklist.Config().Zones) > 0, conns: map[uint64]*recordedConn{}, streams: map[streamKey]*stream{}}
	if rr.asksZones {
		rr.warnings = append(rr.warnings, "a replay asks no DNS blacklist, so the policy's zones answer as the recording relay's did")
	}
	var before int    // lines of earlier segments
	var damaged error // forgiven if it is the last line of its segment
	for more := true; more; more = in.Next() {
		var err error
		switch {
		case isHeader(in.Text):
			before, damaged, err = in.Number-1, nil, rr.begin(in.Text)
		case damaged != nil:
			return nil, damaged
		default:
			err = rr.line(in.Text)
		}
		if err == nil {
			continue
		}
		damaged = fmt.Errorf("segment %d, line %d: %w", rr.segment, in.Number-before, err)
		rr.torn++
		if !errors.Is(err, errDamaged) {
			return nil, damaged
		}
	}
	rr.finishStreams(true)
	rr.warn()
	return rr.replay, in.Err()
}

var errDamaged = errors.New("the record is damaged; delete that line, or replay the other segments")

func (rr *recordingReplay) begin(text []byte) error {
	var h header
	if json.Unmarshal(text, &h) != nil {
		return errDamaged
	}
	last := rr.segment
	rr.segment = h.Segment
	if h.Format != format {
		return fmt.Errorf("the recording has format %d, and this weir reads only format %d; upgrade weir", h.Format, format)
	}
	if h.Segment <= last {
		return fmt.Errorf("it comes after segment %d; give the segments of one recording, oldest first", last)
	}
	if last != 0 && h.Segment != last+1 {
		rr.gaps++
	}
	if !h.Follows || h.Segment != last+1 {
		for _, id := range slices.Sorted(maps.Keys(rr.conns)) {
			rr.conns[id].close()
		}
		clear(rr.conns)
	}
	rr.now = later(rr.now, h.Time)
	return nil
}

func (rr *recordingReplay) line(text []byte) error {
	rec := new(record)
	if json.Unmarshal(text, rec) != nil || rec.Op == "" {
		return errDamaged
	}
	if rr.advance(rec.Time, len(rr.conns)+len(rr.streams)) {
		rr.finishStreams(false)
		for _, c := range rr.conns {
			c.expire()
		}
	}
	c := rr.conns[rec.Conn]
	switch {
	case rec.Op == opLost:
		rr.lost += rec.Lost
	case rec.Op == opRefusal && rec.Refusal != nil:
		rr.refused(rec.Refusal)
	case rec.Op == opConnect && c == nil:
		c = &recordedConn{simulatedConn: simulatedConn{replay: rr.replay, client: new(client)}, recordingReplay: rr, segment: rr.segment}
		rr.conns[rec.Conn] = c
		return c.play(rec)
	case c == nil, rec.Carried && c.segment != rr.segment:
	case rec.Op == opClose:
		c.close()
		delete(rr.conns, rec.Conn)
	case rec.Op == opPublish:
		return c.playPacket(rec)
	default:
		return c.play(rec)
	}
	return nil
}

// refused takes the relay's word on credentials, which no policy has a say in. The
// gate comes to every other refusal anew.
func (rr *recordingReplay) refused(r *refusal) {
	if r.Name != "" && r.Events == 0 && slices.Contains([]wire.Reason{wire.Untrusted, wire.Expired, wire.Revoked}, r.Reason) {
		p := rr.client(r.ID, r.Name)
		p.count(&p.RefusedRequests, &wire.Refusal{Reason: r.Reason, Message: r.Message}, 1)
	}
}

func (rr *recordingReplay) warn() {
	for _, w := range []struct {
		count int64
		text  string
	}{
		{rr.lost, "records that the relay could not write, and that are missing here"},
		{int64(rr.gaps), "gaps where segments are missing"},
		{int64(rr.torn), "segments whose last record is unfinished, and was left out"},
	} {
		if w.count > 0 {
			rr.warnings = append(rr.warnings, fmt.Sprintf("%s: %d", w.text, w.count))
		}
	}
}
