package gossip

import (
	"bytes"
	"cmp"
	"compress/flate"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"time"

	"github.com/weir-relay/weir/blacklist/evidence"
	"github.com/weir-relay/weir/blacklist/lists"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const (
	// Opinions go in pages by a hash of their keys, so that a change resends one page.
	opinionPages = 16
	maxOpinions  = 4096
	maxReason    = 200
	// maxFloods and maxFloodBytes stay within what other relays keep of one signer.
	maxFloods     = 1024
	maxFloodBytes = 24 << 20 // of proofs, which deflate to about a third
	maxProof      = 1 << 20
)

// A report is the JSON that starts the body of a listing. With a flood, a line feed and
// its deflated proof follow. With neither member it is a withdrawal.
type report struct {
	Opinions []lists.ReportEntry `json:"opinions,omitempty"`
	Flood    *flood              `json:"flood,omitzero"`
	// Partial says that the signer has more opinions than it has room for.
	Partial bool `json:"partial,omitzero"`
}

type flood struct {
	Until time.Time `json:"until"`
}

func (g *Gossip) listings(now time.Time) []announcement {
	announcements, size := g.opinions(now), 0
	for i, v := range g.setup.Lists.Floods(now) {
		size += len(v.Evidence)
		if i == maxFloods || size > maxFloodBytes {
			break
		}
		announcements = append(announcements, announcement{
			subject: pla.StreamID(v.ID[:]), version: v.Time.String(), until: v.Until, body: func() []byte { return g.floodBody(v) }, entries: floodEntries(v),
		})
	}
	return announcements
}

func (g *Gossip) opinions(now time.Time) (announcements []announcement) {
	var (
		pages [opinionPages]report
		sizes [opinionPages]int
	)
	opinions, more := g.setup.Lists.Opinions(now, maxOpinions)
	for _, l := range opinions {
		c := lists.ReportEntry{Key: l.String(), Public: lists.Printable(l.Reason, maxReason), Until: l.Until.UTC()}
		i := crc32.ChecksumIEEE([]byte(c.Key)) % opinionPages
		if _, err := lists.ParseKey(c.Key); err != nil {
			continue
		}
		sizes[i] += len(encode(c)) + 1
		if sizes[i] > wire.MaxNotice-64 {
			more = true
			continue
		}
		pages[i].Opinions = append(pages[i].Opinions, c)
	}
	if more {
		g.setup.Log.Warn("the relay has more bans than it tells other relays; share the rest with `weir list export manual`", "limit", maxOpinions)
	}
	for i, p := range pages {
		if len(p.Opinions) > 0 {
			p.Partial = more
			s := fixed(page(i), nil, encode(p))
			s.entries = opinionEntries(p.Opinions)
			announcements = append(announcements, s)
		}
	}
	return announcements
}

func isOpinionPage(subject pla.StreamID) bool { return subject == page(int(subject[15]%opinionPages)) }

func opinionEntries(opinions []lists.ReportEntry) entries {
	all := entries{}
	for _, c := range opinions {
		all[c.Key] = entryOf(c, c.Until)
	}
	return all
}

func floodEntries(v admin.Verdict) entries {
	return entries{v.ID.String(): entryOf(v.Until.UTC(), v.Until.UTC())}
}

// floodBody returns nil if the proof is lost, or too long for a notice. What has been
// announced then stands.
func (g *Gossip) floodBody(v admin.Verdict) []byte {
	if len(v.Evidence) == 0 {
		return nil
	}
	body := bytes.NewBuffer(append(encode(report{Flood: &flood{v.Until.UTC()}}), '\n'))
	w, _ := flate.NewWriter(body, flate.DefaultCompression) // the level is valid, and a buffer cannot fail
	_, _ = w.Write(v.Evidence)
	_ = w.Close()
	if body.Len() > wire.MaxNotice {
		g.setup.Log.Warn("the evidence of a flood is too long to tell other relays", "id", v.ID, "bytes", body.Len())
		return nil
	}
	return body.Bytes()
}

func (g *Gossip) applyListing(now time.Time, n *wire.Notice, by *identity.Credential) (keep bool, _ *wire.Refusal) {
	text, packed, _ := bytes.Cut(n.Body, []byte("\n"))
	body, r := parse[report](text, "listings")
	if r != nil || body.Flood != nil && len(body.Opinions) > 0 || slices.ContainsFunc(body.Opinions, badEntry) {
		return false, unreadable("listings")
	}
	if !by.Has(identity.RoleRelay) {
		return false, nil
	}
	filed := lists.Report{Signer: by.ID(), Name: by.Name(), Root: by.Root(), Subject: n.Stream, Seq: n.First, Expiry: n.Expiry.UTC()}
	for _, c := range body.Opinions {
		c.Public, c.Reason = lists.Printable(c.Public, maxReason), lists.Printable(c.Reason, maxReason)
		filed.Entries, filed.Chain = append(filed.Entries, c), n.Chain
	}
	var verdict *admin.Verdict
	if body.Flood != nil {
		found, proof, r := g.checkFlood(now, packed)
		if found == nil {
			return false, r
		}
		verdict = &admin.Verdict{
			ID: found.Publisher.ID(), Name: found.Publisher.Name(), Type: found.Type, Rule: admin.RuleFlood, Why: found.String(), Time: found.To, Until: body.Flood.Until, Evidence: proof,
		}
		filed.From, filed.To = found.From.UTC(), found.To.UTC()
		if !found.Publisher.Has(identity.RoleAdmin) {
			filed.Entries = []lists.ReportEntry{{
				Key: found.Publisher.ID().String(), Public: admin.RuleFlood, Reason: fmt.Sprintf("%s: %s", admin.RuleFlood, found), Until: cmp.Or(body.Flood.Until, n.Expiry),
			}}
		}
	}
	switch {
	case by.ID() != g.setup.Authority.Trust().Self.ID():
		g.setup.Lists.AddReport(now, filed)
	case isOpinionPage(n.Stream):
		g.relearnOpinions(now, n, body)
	default:
		g.relearnFlood(now, n, verdict)
	}
	return true, nil
}

func (g *Gossip) relearnOpinions(now time.Time, own *wire.Notice, body report) {
	g.relearn(now, own, opinionEntries(body.Opinions), body.Partial, func(l lesson) error {
		var added []lists.Listing
		for _, c := range body.Opinions {
			if key, err := lists.ParseKey(c.Key); err == nil && slices.Contains(l.set, c.Key) {
				added = append(added, lists.Listing{Key: key, Reason: c.Public, Until: c.Until})
			}
		}
		return g.setup.Lists.RelearnOpinions(now, added, parseAll(l.removed, lists.ParseKey))
	})
}

// relearnFlood takes nil for a withdrawal.
func (g *Gossip) relearnFlood(now time.Time, own *wire.Notice, v *admin.Verdict) {
	heard := entries{}
	if v != nil {
		heard = floodEntries(*v)
	}
	g.relearn(now, own, heard, false, func(l lesson) (err error) {
		if len(l.set) > 0 {
			err = g.setup.Lists.RelearnFlood(now, *v)
		}
		for _, id := range parseAll(l.removed, identity.ParseID) {
			err = errors.Join(err, g.setup.Lists.RelearnPardon(now, id))
		}
		return err
	})
}

func badEntry(c lists.ReportEntry) bool {
	_, err := lists.ParseKey(c.Key)
	return err != nil || max(len(c.Public), len(c.Reason)) > maxReason
}

// checkFlood returns a proof and what it shows, or why it is false. It returns none of those for one
// that this relay cannot judge, which must then go no further: the next relay might find
// it false, and blame this one.
func (g *Gossip) checkFlood(now time.Time, packed []byte) (_ *evidence.Flood, proof []byte, _ *wire.Refusal) {
	proof, err := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(packed)), maxProof+1))
	if err != nil || len(proof) > maxProof {
		return nil, nil, unreadable("evidence")
	}
	trust := g.setup.Authority.Trust()
	found, err := evidence.Check(proof, trust.Roots, identity.Revocations{})
	r, refused := errors.AsType[*wire.Refusal](err)
	switch {
	case err == nil && !found.To.After(now.Add(pla.TransitTolerance)):
		return &found, proof, nil
	case !refused || r.Reason == wire.Untrusted || r.Reason == wire.Expired:
		return nil, nil, nil
	}
	return nil, nil, wire.Refuse(r.Reason, "a listing's evidence is false: %s", r.Message)
}
