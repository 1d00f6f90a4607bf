package text

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-relay/weir/event/layout"
)

// A weight says how much text some terms are, in sixths of a word.
type weight int32

const word weight = 6

// A term is a word, a piece of unspaced text, a link's domain or a phone number.
type term struct {
	hash    uint64
	weight  weight
	contact bool // it is a link or a phone number
	name    bool // it is from a short string in an array, such as a tag
}

const (
	shortestWord = 3
	// A run of more letters than longestWord is words without their spaces.
	longestWord = 18
	// shortestSpelled is how many single letters in a row make a word, as in "c h e a p".
	shortestSpelled = 5
)

// A splitter cuts text into terms. It keeps its memory from one use to the next.
type splitter struct {
	terms   []term
	folded  []byte
	spelled []byte // single letters in a row
	// piece is the latest letters of unspaced text, which are about a word long.
	piece []rune
}

// split appends the terms of s.
func (sp *splitter) split(s string) {
	sp.folded = restoreDots(appendFolded(sp.folded[:0], s))
	sp.findPhones(sp.folded)
	for chunk := range bytes.SplitSeq(sp.folded, []byte{' '}) {
		sp.cutLinks(chunk, len(chunk) < len(sp.folded))
		for part := range bytes.SplitSeq(chunk, []byte{' '}) {
			sp.splitChunk(part)
		}
	}
	sp.endSpelled()
	sp.piece = sp.piece[:0]
}

// distinct leaves one of each of the terms from start on.
func (sp *splitter) distinct(start int) {
	added := sp.terms[start:]
	slices.SortFunc(added, func(a, b term) int { return cmp.Or(cmp.Compare(a.hash, b.hash), cmp.Compare(b.weight, a.weight)) })
	sp.terms = sp.terms[:start+len(slices.CompactFunc(added, func(a, b term) bool { return a.hash == b.hash }))]
}

func (sp *splitter) add(text []byte, w weight, contact bool) {
	sp.terms = append(sp.terms, term{xxhash.Sum64(text), w, contact, false})
}

// splitChunk takes text without spaces.
func (sp *splitter) splitChunk(chunk []byte) {
	if isCode(chunk) {
		return
	}
	start := 0
	for i, r := range layout.AsString(chunk) {
		unspaced := unspacedWeight(r)
		if unspaced == 0 && (unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r)) {
			continue
		}
		sp.addWord(chunk[start:i])
		start = i + utf8.RuneLen(r)
		if unspaced > 0 {
			sp.addUnspaced(r, unspaced)
		}
	}
	sp.addWord(chunk[start:])
}

// isCode reports whether a chunk is an id, a hash or encoded data, whose letters are no words.
func isCode(chunk []byte) bool {
	changes := 0
	for i := 1; i < len(chunk); i++ {
		if chunk[i] >= utf8.RuneSelf {
			return false
		}
		if isDigit(chunk[i]) && isLatin(chunk[i-1]) || isLatin(chunk[i]) && isDigit(chunk[i-1]) {
			changes++
		}
	}
	return changes >= 3 && len(chunk) > 12 && !isSpeakable(chunk)
}

// isSpeakable tells words that have been glued with digits from random letters: most of
// the chunk is in three or more runs whose vowels are well spread.
func isSpeakable(chunk []byte) bool {
	var words, letters int
	for run := range bytes.FieldsFuncSeq(chunk, func(r rune) bool { return !isLatin(byte(r)) }) {
		var vowels, gap, longestGap int
		for _, c := range run {
			gap++
			if strings.IndexByte("aeiouy", c) >= 0 {
				vowels, gap = vowels+1, 0
			}
			longestGap = max(longestGap, gap)
		}
		if len(run) > shortestWord && 5*vowels >= len(run) && longestGap <= 3 && !isHex(run) {
			words, letters = words+1, letters+len(run)
		}
	}
	return words >= 3 && 5*letters >= 3*len(chunk)
}

// addWord takes a run of letters and digits.
func (sp *splitter) addWord(run []byte) {
	run = bytes.TrimFunc(run, unicode.IsDigit)
	letters := utf8.RuneCount(run)
	if letters == 1 {
		sp.spelled = append(sp.spelled, run...)
	} else if letters > 1 {
		sp.endSpelled()
		sp.addLetters(run, letters)
	}
}

func (sp *splitter) endSpelled() {
	if letters := utf8.RuneCount(sp.spelled); letters >= shortestSpelled && !isHex(sp.spelled) {
		sp.addLetters(sp.spelled, letters)
	}
	sp.spelled = sp.spelled[:0]
}

func (sp *splitter) addLetters(run []byte, letters int) {
	sp.piece = sp.piece[:0]
	switch {
	case letters < shortestWord || isHex(run):
	case letters <= longestWord:
		sp.add(withoutDigits(run), word, false)
	case bytes.ContainsFunc(run, unicode.IsDigit):
		for part := range bytes.FieldsFuncSeq(run, unicode.IsDigit) {
			sp.addLetters(part, utf8.RuneCount(part))
		}
	default:
		for _, r := range layout.AsString(run) {
			sp.addUnspaced(r, 1)
		}
		sp.piece = sp.piece[:0]
	}
}

// withoutDigits puts letters in place of the digits in a word, as its reader does.
func withoutDigits(run []byte) []byte {
	for i, c := range run {
		if isDigit(c) {
			run[i] = "oizeasgtbg"[c-'0']
		}
	}
	return run
}

func isHex(run []byte) bool {
	return !slices.ContainsFunc(run, func(c byte) bool { return !isDigit(c) && (c < 'a' || c > 'f') })
}

// unspacedWeight is 0 for a letter of a script that has spaces between its words.
func unspacedWeight(r rune) weight {
	switch {
	case r < 0xe00 || !unicode.IsLetter(r) && !unicode.IsMark(r):
		return 0
	case unicode.Is(unicode.Han, r):
		return word / 2
	case unicode.In(r, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan, unicode.Yi):
		return word / 3
	default:
		return 0
	}
}

// addUnspaced adds the piece that ends with a letter. Pieces overlap, since nothing says where words
// start, and so each but the first weighs only as much as that letter. Spaces and punctuation end no piece.
func (sp *splitter) addUnspaced(r rune, w weight) {
	sp.piece = append(sp.piece, r)
	if extra := len(sp.piece) - int(word/w); extra >= 0 {
		if extra == 0 {
			w = word
		}
		sp.piece = slices.Delete(sp.piece, 0, extra)
		var room [4 * word]byte
		spelled := room[:0]
		for _, letter := range sp.piece {
			spelled = utf8.AppendRune(spelled, letter)
		}
		sp.add(spelled, w, false)
	}
}
