package text

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/internal/varint"
)

const (
	// shortestPassage is the bytes below which a string or a key can say nothing.
	shortestPassage = 6
	// shortestPrintable is how many bytes of text in a row are no accident in a binary payload.
	shortestPrintable = 16
	// keyWords is the most words in an attribute's name. A key with more is text.
	keyWords = 5
)

// A passage is the text of one string, array, key or payload.
type passage struct {
	name, text string // for the operator; the name is "" for a key or the payload
	field      uint64 // the same for this place in every event
	id         uint32 // in a [Memo]
	from, to   int    // of its terms
}

// quote keeps what a publisher chose from passing as anything but text.
func (p *passage) quote() string {
	switch p.field {
	case keysField:
		return fmt.Sprintf("%.80q as a key", p.text)
	case payloadField:
		return fmt.Sprintf("%.80q in the payload", p.text)
	default:
		return fmt.Sprintf("%.80q in %.40q", p.text, p.name)
	}
}

func (p *passage) isProse() bool { return strings.IndexFunc(p.text, unicode.IsSpace) >= 0 }

// A reader finds the passages of one event at a time.
type reader struct {
	splitter
	passages []passage
	json     jsontext.Decoder
	source   strings.Reader
	parsed   []byte
}

var (
	keysField    = xxhash.Sum64String("\x00keys")
	payloadField = xxhash.Sum64String("\x00payload")
)

// read leaves out the passages that memo has. It runs for every event, so it reads the encoding in place.
func (r *reader) read(e event.Event, memo *Memo) {
	r.passages, r.terms = r.passages[:0], r.terms[:0]
	enc := layout.AsString(e.Bytes())
	payload, i := varint.StringAt(enc, 0)
	if len(payload) >= shortestPassage {
		if id := idOf(payload); !memo.has(id) {
			r.readPayload(r.unrepeated(payload, enc[i:]))
			r.end(passage{text: payload, field: payloadField, id: id}, memo)
		}
	}
	for i < len(enc) {
		member, tag := i, layout.Tag(enc[i])
		var name, text string
		name, i = varint.StringAt(enc, i+1)
		text, i = varint.StringAt(enc, i)
		if strings.HasPrefix(name, "$") && r.readMQTT(e, tag.Form(), name, text, memo) {
			continue
		}
		if len(name) >= shortestPassage {
			if id := idOf(name) + 1; !memo.has(id) {
				r.readKey(name, tag.Depth())
				r.end(passage{text: name, field: keysField, id: id}, memo)
			}
		}
		if form := tag.Form(); len(text) >= shortestPassage && form != layout.Number && !isStamp(text) {
			if id := idOf(enc[member:i]); !memo.has(id) {
				r.readValue(form, text)
				r.end(passage{name: name, text: text, field: xxhash.Sum64String(name), id: id}, memo)
			}
		}
	}
}

// isStamp reports whether s is only a time or a serial number. Most events have some, always new, and they have no terms.
func isStamp(s string) bool {
	letters, isTime := 0, IsTime(s) && len(s) <= len(time.RFC3339Nano)
	for i := range len(s) {
		switch c := s[i]; {
		case isDigit(c):
		case isLatin(c|0x20) && letters < shortestWord-1:
			letters++
		case !isTime || (c < '+' || c > ':') && (c != ' ' || i != len(time.DateOnly)):
			return false
		}
	}
	return true
}

// end makes a passage of the terms that have been added since the last one.
func (r *reader) end(p passage, memo *Memo) {
	if n := len(r.passages); n > 0 {
		p.from = r.passages[n-1].to
	}
	r.distinct(p.from)
	p.to = len(r.terms)
	if p.from < p.to {
		r.passages = append(r.passages, p)
	} else {
		memo.add(p.id)
	}
}

func (r *reader) readValue(form layout.Form, text string) {
	switch {
	case form == layout.String:
		r.split(text)
	case strings.IndexByte(text, '"') >= 0:
		r.readJSON(text, true)
	}
}

// readKey leaves out the words of what is only an attribute's name. The path has the keys of
// depth enclosing objects before it, which have been read.
func (r *reader) readKey(path string, depth int) {
	for range depth {
		_, path, _ = strings.Cut(path, ".")
	}
	start := len(r.terms)
	r.split(path)
	var words weight
	for _, t := range r.terms[start:] {
		if !t.contact {
			words += t.weight
		}
	}
	if words < keyWords*word && strings.Count(path, " ") < keyWords-2 {
		r.terms = r.terms[:start+len(slices.DeleteFunc(r.terms[start:], func(t term) bool { return !t.contact }))]
	}
}

// readJSON reports whether text is JSON, all of which it has then read.
func (r *reader) readJSON(text string, isAttribute bool) bool {
	r.source.Reset(text)
	r.json.Reset(&r.source, jsontext.AllowDuplicateNames(true))
	for {
		token, err := r.json.ReadToken()
		if err != nil {
			return false
		}
		switch within, n := r.json.StackIndex(r.json.StackDepth()); {
		case token.Kind() != '"':
		case within == '{' && n%2 == 1:
			r.readKey(token.String(), 0)
		default:
			s, start := token.String(), len(r.terms)
			r.split(s)
			if isAttribute && isName(s) {
				for i := start; i < len(r.terms); i++ {
					r.terms[i].name = !r.terms[i].contact
				}
			}
		}
		if r.json.StackDepth() == 0 {
			return strings.TrimSpace(text[r.json.InputOffset():]) == ""
		}
	}
}

// isName holds for a string that is too short to be an advert, and is no link.
func isName(s string) bool {
	return len(s) <= 2*longestWord && strings.Count(s, " ") < 2 && !strings.Contains(s, "://")
}

func (r *reader) readPayload(payload string) {
	if layout.IsSealed(layout.AsBytes(payload)) {
		// The wrapped key is text, and the same in every event of a run.
		_, box, _ := strings.Cut(payload, "\n")
		if _, rest, ok := varint.CutString(layout.AsBytes(box)); ok {
			payload = layout.AsString(rest)
		}
	}
	if (strings.HasPrefix(payload, "{") || strings.HasPrefix(payload, "[")) && r.readJSON(payload, false) {
		return
	}
	// A NUL ends no run, since UTF-16 has one beside each Latin letter.
	binary := func(c rune) bool { return c == utf8.RuneError || c != 0 && unicode.IsControl(c) && !unicode.IsSpace(c) }
	for run := range strings.FieldsFuncSeq(payload, binary) {
		if len(run)-bytes.Count(layout.AsBytes(run), []byte{0}) >= shortestPrintable || len(run) == len(payload) {
			r.split(run)
		}
	}
}

// A Memo has passages of one publisher that need not be read again for a while. A nil Memo has none.
type Memo [256][4]uint32

// memoSeed keeps a publisher from making one passage pass for another.
var memoSeed = maphash.MakeSeed()

func idOf(text string) uint32 { return uint32(maphash.String(memoSeed, text)) }

func (m *Memo) has(id uint32) bool {
	if m == nil {
		return false
	}
	set := &m[uint8(id)]
	return set[0] == id || set[1] == id || set[2] == id || set[3] == id
}

func (m *Memo) add(id uint32) {
	if m != nil {
		set := &m[uint8(id)]
		*set = [4]uint32{id, set[0], set[1], set[2]}
	}
}
