package event_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"

	"github.com/weir-relay/weir/event"
)

// transcript gives "LINE JSON" for each event and "LINE fault" for each fault. It
// looks at the events only at the end, when later reads could have damaged them.
func transcript(t *testing.T, src io.Reader) (entries []string, faults []error) {
	t.Helper()
	events := map[int]event.Event{}
	for r := event.NewReader(src); ; {
		e, err := r.Read()
		if fault, ok := errors.AsType[*event.LineError](err); ok {
			entries, faults = append(entries, fmt.Sprint(fault.Line, " fault")), append(faults, err)
			continue
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			t.Fatal(err)
		}
		events[len(entries)] = e
		entries = append(entries, fmt.Sprint(r.Line(), " "))
	}
	for i, e := range events {
		entries[i] += e.String()
	}
	return entries, faults
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		b = order.AppendUint16(b, unit)
	}
	return string(b)
}

const first, second = `{"a":[1.5,"é"],"t":true}`, `{"b":{"c":"🌊}\"","d":-1e+2}}`

var readerCases = map[string]struct {
	in    string
	want  []string
	cause string // of the first fault
}{
	"nothing":         {in: ""},
	"only space":      {in: "\ufeff \r\n\n"},
	"empty array":     {in: "[ ]"},
	"lines":           {in: first + "\n" + second + "\n", want: []string{"1 " + first, "2 " + second}},
	"concatenated":    {in: first + second + " {}", want: []string{"1 " + first, "1 " + second, "1 {}"}},
	"arrays":          {in: "[\n " + first + ",\n " + second + "\n]\n[{}]", want: []string{"2 " + first, "3 " + second, "5 {}"}},
	"pretty":          {in: "{\n  \"x\": [\n    1\n  ]\n}\n{\n}\n", want: []string{`1 {"x":[1]}`, "6 {}"}},
	"CRLF and blanks": {in: "\r\n" + first + "\r\n\r\n \t\r\n" + second + "\r\n", want: []string{"2 " + first, "5 " + second}},
	"marks":           {in: "\ufeff" + first + "\n\ufeff" + second, want: []string{"1 " + first, "2 " + second}},
	"UTF-16LE":        {in: inUTF16(binary.LittleEndian, first+"\r\n"+second), want: []string{"1 " + first, "2 " + second}},
	"UTF-16BE":        {in: inUTF16(binary.BigEndian, first+"\n"+second), want: []string{"1 " + first, "2 " + second}},

	"CSV":            {"mag,place\n4.5,Nome\n", []string{"1 fault", "2 fault"}, "CSV"},
	"gzip":           {"\x1f\x8b\x08\x00\x00", []string{"1 fault"}, "zcat"},
	"scalar":         {first + "\n42\n" + second, []string{"1 " + first, "2 fault", "3 " + second}, "a JSON object"},
	"broken line":    {first + "\n{\"x\":oops}\n" + second, []string{"1 " + first, "2 fault", "3 " + second}, "line 2: invalid JSON"},
	"unclosed line":  {"{\"x\":1\n" + second, []string{"1 fault", "2 " + second}, "(on line 2)"},
	"open string":    {"{\"x\":\"y\n" + second, []string{"1 fault", "2 " + second}, "still open"},
	"broken pretty":  {"\n{\n \"x\": 1,\n y\n}\n" + second, []string{"2 fault", "6 " + second}, "(on line 4)"},
	"duplicate":      {"{\"x\":1,\"x\":2}\n" + second, []string{"1 fault", "2 " + second}, `path "x"`},
	"not UTF-8":      {"\ufeff{\"x\":\"\xe9\"}\n" + second, []string{"1 fault", "2 " + second}, "UTF-8"},
	"unclosed array": {"[" + first, []string{"1 " + first, "1 fault"}, "no closing"},
	"missing comma":  {"[" + first + second + "]", []string{"1 " + first, "1 fault"}, `expected "," or "]"`},
}

func TestReader(t *testing.T) {
	for name, c := range readerCases {
		t.Run(name, func(t *testing.T) {
			got, faults := transcript(t, iotest.DataErrReader(strings.NewReader(c.in)))
			if !slices.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
			wantError(t, c.in, errors.Join(faults...), c.cause)
			if got, _ := transcript(t, iotest.OneByteReader(strings.NewReader(c.in))); !slices.Equal(got, c.want) {
				t.Errorf("byte by byte: got %q, want %q", got, c.want)
			}
		})
	}
}

func TestReaderNamesTruncation(t *testing.T) {
	for _, text := range []string{first, second} {
		for n := 1; n < len(text); n++ {
			_, faults := transcript(t, strings.NewReader("{}\n"+text[:n]))
			wantError(t, text[:n], errors.Join(faults...), "line 2: the JSON ends before")
		}
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestReaderDoesNotWaitForLaterInput(t *testing.T) {
	for _, pieces := range [][]string{
		{"{}\n", "{}", first + "\n", "{\n\"x\": 1\n}"},
		{"[" + first, "," + second},
		{inUTF16(binary.LittleEndian, first)},
	} {
		var arrived strings.Reader
		r := event.NewReader(iotest.OneByteReader(readerFunc(func(p []byte) (int, error) {
			if arrived.Len() == 0 {
				t.Fatalf("%q: the reader would block with a whole event in hand", pieces)
			}
			return arrived.Read(p)
		})))
		for _, piece := range pieces {
			arrived.Reset(piece)
			if _, err := r.Read(); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestReaderPassesOnReadErrors(t *testing.T) {
	failure := errors.New("disk on fire")
	for _, before := range []string{"", "\n", `{"a":`} {
		_, err := event.NewReader(io.MultiReader(strings.NewReader(before), iotest.ErrReader(failure))).Read()
		if !errors.Is(err, failure) {
			t.Errorf("after %q: got %v", before, err)
		}
	}
}

func TestReaderGivesUpOnAnEndlessEvent(t *testing.T) {
	for start, filler := range map[string]string{`{"a":"`: "x", `{"a":`: "1", `{"a":1`: "\n", `{"a":[`: "1,", `{`: `"a":1,`} {
		read, chunk := 0, strings.Repeat(filler, 1<<16)
		endless := readerFunc(func(p []byte) (int, error) {
			// What was never read cannot be held.
			if read > 8<<20 {
				t.Fatalf("%s: still reading after 8 MiB", start)
			}
			n := copy(p, chunk[read%len(filler):])
			read += n
			return n, nil
		})
		if _, err := event.NewReader(io.MultiReader(strings.NewReader(start), endless)).Read(); !errors.Is(err, event.ErrTooLarge) {
			t.Errorf("%s: got %v", start, err)
		}
	}
}

func TestReaderKeepsEarlierEventsIntact(t *testing.T) {
	var in strings.Builder
	var want []string
	for i := 1; i <= 3000; i++ {
		size := i % 300
		if i%500 == 0 {
			size = i * 100 // above the reader's buffers, and at last above the limit
		}
		line := fmt.Sprintf(`{"i":%d,"s":"%s"}`, i, strings.Repeat(string(rune('a'+i%26)), size))
		in.WriteString(line + "\n")
		if size > event.MaxSize {
			line = "fault"
		}
		want = append(want, fmt.Sprint(i, " ", line))
	}
	got, _ := transcript(t, strings.NewReader(in.String()+first))
	if !slices.Equal(got, append(want, "3001 "+first)) {
		t.Error("the events differ from the input")
	}
}
