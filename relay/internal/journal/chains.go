package journal

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"io"
	"maps"
	"sync"

	"github.com/weir-relay/weir/internal/varint"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay/internal/store"
)

// A credential's chain is several times the size of a lone event. So each log has a second stream
// for the chains, and its batches refer to those. This file reads them, and chainwriter.go writes
// and removes them.

const (
	// A cache that reaches either bound starts anew.
	maxSenderBytes, maxPlaces = 64 << 20, 1 << 18
	senderOverhead            = 256
)

// A sender is what all packets share that one credential sends through one relay.
type sender struct {
	start []byte // of each packet; nil if the packets are whole
	chain string
}

var lostSender = sender{start: make([]byte, pla.SenderSize)}

// A place is where a sender is among a log's chains.
type place struct {
	stamp int64  // of the entry
	seq   uint64 // of the entry, unless a restore has changed that
	index uint64 // within the entry
}

// append writes nothing for the zero place.
func (p place) append(dst []byte) []byte {
	if p == (place{}) {
		return dst
	}
	dst = binary.BigEndian.AppendUint64(dst, uint64(p.stamp))
	return binary.AppendUvarint(binary.AppendUvarint(dst, p.seq), p.index)
}

func cutPlace(data []byte) (p place, rest []byte, ok bool) {
	if len(data) < 8 {
		return p, nil, false
	}
	p.stamp = int64(binary.BigEndian.Uint64(data))
	p.seq, rest, _ = varint.Cut(data[8:])
	p.index, rest, ok = varint.Cut(rest)
	return p, rest, ok
}

// A chainEntry is the senders that one write made durable.
type chainEntry struct {
	stamp   int64
	until   int64 // no batch with a later stamp refers to it, so it can go with those before
	senders []sender
}

func (c *chainEntry) append(dst []byte, deflate *flate.Writer) []byte {
	out := bytes.NewBuffer(appendHeader(dst, formChains, c.stamp, c.until))
	deflate.Reset(out)
	for _, s := range c.senders {
		_, _ = deflate.Write(varint.AppendString(bytes.Clone(s.start), s.chain)) // a buffer takes all
	}
	_ = deflate.Close()
	return out.Bytes()
}

// parseChainEntry returns no senders if data is damaged.
func parseChainEntry(data []byte) (c chainEntry) {
	if len(data) < batchHeader || data[0] != formChains {
		return c
	}
	c.stamp, c.until = stampOf(data), secondStampOf(data)
	plain, err := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(data[batchHeader:])), store.MaxEntry))
	for err == nil && len(plain) > pla.SenderSize {
		chain, rest, _ := varint.CutString(plain[pla.SenderSize:])
		c.senders = append(c.senders, sender{bytes.Clone(plain[:pla.SenderSize]), string(chain)})
		plain = rest
	}
	return c
}

// A chainCache has what this process has lately read or written of all logs' chains.
type chainCache struct {
	store *store.Store

	mu      sync.Mutex
	senders map[entryKey][]sender // none for an entry that is lost
	size    int
	places  map[senderKey]usablePlace
}

type entryKey struct {
	log   *Log
	stamp int64
}

type senderKey struct {
	log   *Log
	start [pla.SenderSize]byte
}

type usablePlace struct {
	place
	until int64
}

func newChainCache(s *store.Store) *chainCache {
	return &chainCache{store: s, senders: map[entryKey][]sender{}, places: map[senderKey]usablePlace{}}
}

// find returns lostSender if a log's chains no longer have a place.
func (c *chainCache) find(l *Log, at place) (_ sender, err error) {
	c.mu.Lock()
	senders, known := c.senders[entryKey{l, at.stamp}]
	c.mu.Unlock()
	if !known {
		senders, err = c.fetch(l, at)
	}
	if at.index >= uint64(len(senders)) {
		return lostSender, err
	}
	return senders[at.index], nil
}

func (c *chainCache) fetch(l *Log, at place) ([]sender, error) {
	seq, data, err := c.read(l, at)
	if err != nil {
		return nil, err
	}
	entry := parseChainEntry(data)
	if entry.stamp != at.stamp {
		entry = chainEntry{}
	}
	c.notePlaces(l, seq, &entry)

	c.mu.Lock()
	defer c.mu.Unlock()
	if len(entry.senders) == 0 { // so the writer stores them again
		maps.DeleteFunc(c.places, func(key senderKey, p usablePlace) bool { return key.log == l && p.stamp == at.stamp })
	}
	if c.size > maxSenderBytes {
		clear(c.senders)
		c.size = 0
	}
	c.senders[entryKey{l, at.stamp}] = entry.senders
	c.size += senderOverhead
	for _, s := range entry.senders {
		c.size += senderOverhead + len(s.chain)
	}
	return entry.senders, nil
}

// read returns the entry of a place, or else another or none.
func (c *chainCache) read(l *Log, at place) (seq uint64, data []byte, _ error) {
	stream, err := c.store.FindLog(l.name + store.ChainsSuffix)
	if err != nil || !stream.Exists() {
		return 0, nil, err
	}
	if seq, data, err = stream.FirstIn(at.seq, at.seq); err != nil || stampOf(data) == at.stamp {
		return seq, data, err
	}
	after, err := seek(stream, at.stamp)
	if err != nil || after < 2 {
		return 0, nil, err
	}
	return stream.FirstIn(after-1, after-1)
}

// notePlaces lets the writer refer to an entry that is in the store.
func (c *chainCache) notePlaces(l *Log, seq uint64, entry *chainEntry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.places) >= maxPlaces {
		clear(c.places)
	}
	for i, s := range entry.senders {
		if key := (senderKey{l, [pla.SenderSize]byte(s.start)}); c.places[key].until < entry.until {
			c.places[key] = usablePlace{place{entry.stamp, seq, uint64(i)}, entry.until}
		}
	}
}

// placeOf returns the zero place unless a batch with a stamp can refer to a packet's sender.
func (c *chainCache) placeOf(l *Log, packet []byte, stamp int64) place {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.places[senderKey{l, [pla.SenderSize]byte(packet)}]; stamp <= p.until {
		return p.place
	}
	return place{}
}

// forget is for when the store may have lost what it had confirmed.
func (c *chainCache) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.places)
}
