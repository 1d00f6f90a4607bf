package floodwatch

import (
	"fmt"
	"iter"
	"math"
)

const (
	// A text is one that has minWords words which honest traffic lacks, in its first maxText bytes.
	minWords = 4
	maxText  = 256
	// repeatLimit is by how many events one text must outnumber the rest.
	repeatLimit = 12
	// maxVocabulary bounds the words that a model knows.
	maxVocabulary = 1 << 13
)

// A repeatedText notices one text under many addresses. That is how advertisements look, but
// also honest boilerplate, so it only ever gives advice.
type repeatedText struct {
	// least are the smallest hashes of the text's words, taken two ways. A text with a
	// word or two changed nearly always keeps one of them.
	least [2]uint32
	lead  int
}

func (c *repeatedText) observe(m *model, s *observation, knownAddress bool) (advice string) {
	if knownAddress || m.declared {
		return ""
	}
	least, fresh := [2]uint32{math.MaxUint32, math.MaxUint32}, 0
	for word := range words(s.prose.text) {
		if !m.vocabulary[word] {
			least[0], least[1], fresh = min(least[0], word), min(least[1], ^word), fresh+1
		}
	}
	if c.lead == 0 {
		c.least = least
	}
	if fresh < minWords || least[0] != c.least[0] && least[1] != c.least[1] {
		c.lead = max(0, c.lead-1)
		return ""
	}
	c.lead++
	if c.lead < repeatLimit {
		return ""
	}
	c.lead = 0
	return fmt.Sprintf("it repeats one text in %.40q under many addresses: %.80q", s.prose.name, s.prose.text)
}

// words yields a hash of each run of three letters or more, whatever their case.
func words(text string) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		var hash, length uint32
		for i := range min(len(text), maxText) + 1 {
			if i < len(text) && (text[i] >= 0x80 || text[i]|0x20-'a' < 26) {
				hash, length = (hash^uint32(text[i]|0x20))*16777619, length+1
				continue
			}
			if length >= 3 && !yield(hash) {
				return
			}
			hash, length = 0, 0
		}
	}
}

// vocabulary returns the words that more than one author has used.
func vocabulary(rows []row, seen []observation) map[uint32]bool {
	first, known := map[uint32]uint64{}, map[uint32]bool{}
	for i, r := range rows {
		for word := range words(seen[i].prose.text) {
			if author, ok := first[word]; !ok {
				first[word] = r.author
			} else if author != r.author && len(known) < maxVocabulary {
				known[word] = true
			}
		}
	}
	return known
}
