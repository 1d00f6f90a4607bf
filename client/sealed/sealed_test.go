package sealed

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/event/layout"
	"github.com/weir-relay/weir/internal/varint"
)

var alice, bob = bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parse(text string) event.Event { return must(event.ParseJSON([]byte(text))) }

func pair(choice Choice) (*Sealer, *Opener) {
	id := must(age.GenerateX25519Identity())
	return must(NewSealer(choice, []age.Recipient{id.Recipient()})), NewOpener([]age.Identity{id})
}

func TestWhatStaysClear(t *testing.T) {
	const text = `{"a":1.0,"ab":[1,{"x":2}],"g":{"x":null,"y":{"z":"é"}},"g.w":true}`
	for want, choice := range map[string]Choice{
		`{}`: {},
		`{"ab":[1,{"x":2}],"g":{"x":null,"y":{"z":"é"}},"g.w":true}`: {Seal: []string{"a"}},
		`{"a":1.0}`: {Seal: []string{"g", "ab", "g.y"}},
		`{"a":1.0,"ab":[1,{"x":2}],"g":{"y":{}}}`: {Seal: []string{"g.x", "g.y.z", "g.w"}},
		`{"a":1.0,"g":{"y":{"z":"é"}}}`:           {Clear: []string{"a", "g.y", "ab.x", "absent"}},
	} {
		s, _ := pair(choice)
		if got := must(s.Seal(alice, "t", parse(text))); got.String() != want {
			t.Errorf("%+v left %s, want %s", choice, got, want)
		}
	}
	for _, missing := range []string{"A", "g.q", "ab.x", "a.b", ""} {
		s, _ := pair(Choice{Seal: []string{"a", missing}})
		if got, err := s.Seal(alice, "t", parse(text)); err == nil {
			t.Errorf("sealing %q gave %s", missing, got)
		}
	}
}

func TestTheTopicStaysClear(t *testing.T) {
	s, _ := pair(Choice{})
	if got := must(s.Seal(alice, "t", parse(`{"a":1,"$topic":"t/x","$mqtt":{"utf8":true}}`))); got.String() != `{"$topic":"t/x"}` {
		t.Errorf("sealing everything left %s", got)
	}
	if _, err := NewSealer(Choice{Seal: []string{"$topic"}}, s.recipients); err == nil {
		t.Error("a topic can be sealed")
	}
	if _, err := merge(nil, nil, parse(`{"$topic":"other/x"}`).Bytes()); err == nil {
		t.Error("opening can give an event a topic")
	}
}

func randomObject(r *rand.Rand, depth int) string {
	var members []string
	for _, i := range r.Perm(5)[:r.IntN(5)] {
		value := []string{`"VALUE"`, `1.50`, `null`, `["VALUE",{}]`, `1e999`}[r.IntN(5)]
		if depth > 0 && r.IntN(2) == 0 {
			value = randomObject(r, depth-1)
		}
		members = append(members, fmt.Sprintf("%q:%s", []string{"a", "b", "ab", "a.c", ""}[i], value))
	}
	return "{" + strings.Join(members, ",") + "}"
}

func TestOpeningGivesBackTheSameBytes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, choice := range []Choice{{}, {Seal: []string{"a"}}, {Seal: []string{"a.b", "b"}}, {Clear: []string{"a.a.c", "b"}}} {
		s, o := pair(choice)
		sealed := 0
		for range 2000 {
			e := must(parse(randomObject(r, 3)).WithPayload([]byte("PAYLOAD")[:7*r.IntN(2)]))
			box, err := s.Seal(alice, "t", e)
			if err != nil && strings.Contains(err.Error(), "has no field") {
				continue
			}
			if got, err := o.Open(alice, "t", must(box, err)); err != nil || got != e {
				t.Fatalf("%+v: %s came back as %s, %v", choice, e, got, err)
			}
			sealed++
			if !layout.IsSealed(box.Payload()) || bytes.Contains(box.Payload(), []byte("VALUE")) || bytes.Contains(box.Bytes(), []byte("PAYLOAD")) {
				t.Fatalf("%+v: %s was sealed as %q", choice, e, box.Bytes())
			}
		}
		if sealed < 50 {
			t.Errorf("%+v: only %d events had the fields", choice, sealed)
		}
	}
}

func TestSealedFieldsOpenOnlyWhereTheyWereSealed(t *testing.T) {
	s, o := pair(Choice{Seal: []string{"secret"}})
	box := must(s.Seal(alice, "t", parse(`{"n":1,"secret":2}`)))
	_, otherPublisher := o.Open(bob, "t", box)
	_, otherType := o.Open(alice, "u", box)
	_, otherEvent := o.Open(alice, "t", must(parse(`{"n":2}`).WithPayload(box.Payload())))
	for i, err := range []error{otherPublisher, otherType, otherEvent} {
		if !errors.Is(err, errMoved) {
			t.Errorf("case %d: %v", i, err)
		}
	}
	_, stranger := pair(Choice{})
	if _, err := stranger.Open(alice, "t", box); !errors.Is(err, ErrNotRecipient) {
		t.Errorf("a stranger got %v", err)
	}
	for i := range box.Payload() {
		damaged := bytes.Clone(box.Payload())
		damaged[i] ^= 1
		for _, payload := range [][]byte{damaged, damaged[:i]} {
			if e, err := o.Open(alice, "t", must(box.WithPayload(payload))); err == nil {
				t.Fatalf("with byte %d damaged, it opened as %s", i, e)
			}
		}
	}
}

func TestLimits(t *testing.T) {
	s, o := pair(Choice{})
	if a, b := must(s.Seal(alice, "t", parse(`{"a":"no"}`))), must(s.Seal(alice, "t", parse(`{"a":"certainly"}`))); len(a.Bytes()) != len(b.Bytes()) {
		t.Error("short values differ in size")
	}
	if _, err := s.Seal(alice, "t", parse(`{"a":"`+strings.Repeat("x", event.MaxSize-100)+`"}`)); !errors.Is(err, event.ErrTooLarge) {
		t.Errorf("a full event gave %v", err)
	}
	first := s.key
	s.uses = keyUses
	if _, err := o.Open(alice, "t", must(s.Seal(alice, "t", parse(`{}`)))); err != nil || s.key == first {
		t.Errorf("a worn key was kept, or its successor gave %v", err)
	}
	if _, err := NewSealer(Choice{}, slices.Repeat(s.recipients, maxStanzas+1)); err == nil {
		t.Error("too many recipients were taken")
	}
}

// FuzzRestore is given what a publisher may encrypt, which is anything.
func FuzzRestore(f *testing.F) {
	visible := parse(`{"level":1,"g":{"x":"clear"},"list":[1]}`)
	for _, text := range []string{`{"level":9}`, `{"g.x":"other"}`, `{"g":{"x":"other"}}`, `{"list":null}`, `{"new":1}`} {
		_, hidden, _ := new(Choice).split(parse(text).Bytes()[1:])
		f.Add(varint.AppendString([]byte{0}, hidden))
	}
	f.Fuzz(func(t *testing.T, plain []byte) {
		e, err := restore(visible.Bytes()[1:], plain)
		if err != nil {
			return
		}
		for want := range visible.All() {
			if same := slices.DeleteFunc(slices.Collect(e.All()), func(f event.Field) bool { return f.Name != want.Name }); len(same) != 1 || same[0] != want {
				t.Fatalf("%q has changed in %s", want.Name, e)
			}
		}
	})
}

func BenchmarkSealAndOpen(b *testing.B) {
	s, o := pair(Choice{Seal: []string{"patient", "notes"}})
	e := parse(`{"ward":"north","bed":12,"patient":{"name":"Ada Example","born":"1970-01-01"},"notes":"resting, to be seen at noon"}`)
	box := must(s.Seal(alice, "visit", e))
	b.Run("seal", func(b *testing.B) {
		for b.Loop() {
			must(s.Seal(alice, "visit", e))
		}
		b.ReportMetric(float64(len(box.Bytes())-len(e.Bytes())), "B-added")
	})
	b.Run("open", func(b *testing.B) {
		for b.Loop() {
			must(o.Open(alice, "visit", box))
		}
	})
	b.Run("open-new-key", func(b *testing.B) {
		for b.Loop() {
			o.keys.Purge()
			must(o.Open(alice, "visit", box))
		}
	})
}
