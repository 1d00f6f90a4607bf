package eventfile

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/schema"
	"github.com/weir-relay/weir/internal/textfile"
)

// transcript gives each event, "!LINE" for each faulty row, and "stop" for an error that ends the input.
func transcript(t *testing.T, r Reader) (_, messages string) {
	t.Helper()
	var all []string
	for {
		e, err := r.Read()
		fault, inLine := errors.AsType[*event.LineError](err)
		switch {
		case err == nil:
			all = append(all, e.String())
		case inLine:
			all, messages = append(all, fmt.Sprint("!", fault.Line)), messages+err.Error()
		case errors.Is(err, io.EOF):
			return strings.Join(all, " "), messages
		case IsFault(err):
			return strings.Join(append(all, "stop"), " "), messages + err.Error()
		default:
			t.Fatal(err)
		}
	}
}

// check reads text as a file and as a pipe.
func check(t *testing.T, o Options, text, want, cause string) {
	t.Helper()
	for _, o.Copy = range []io.Reader{strings.NewReader(text), nil} {
		synctest.Test(t, func(t *testing.T) {
			in := io.Reader(strings.NewReader(text))
			if o.Copy != nil && len(text) < 1000 && o.Format != FormatOf("a.txt") {
				in = iotest.OneByteReader(in)
			}
			if got, messages := transcript(t, Open(in, o)); got != want || !strings.Contains(messages, cause) {
				t.Errorf("%.200q:\n got %.300s\nwant %.300s\n%s", text, got, want, messages)
			}
		})
	}
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text)
	w.Close()
	return b.String()
}

func TestTablesAsSpreadsheetsSaveThem(t *testing.T) {
	const clean = "zip,mag,at,felt\n01234,1234.5,\"Île, AK\",true\n12345,-2,,false\n"
	tabs := "zip\tmag\tat\tfelt\r\n01234\t1234.5\tÎle, AK\tTRUE\r\n12345\t-2\t\tFALSE\r\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(tabs)
	for _, file := range [][2]string{
		{"a.csv", clean}, {"A.CSV.GZ", gzipped(clean)}, {"a.csv", "\ufeff" + strings.TrimSpace(clean)},
		{"a.csv", strings.ReplaceAll(clean, "\n", "\r\n")}, {"a.csv", strings.ReplaceAll(clean, "\n", "\r")},
		{"a.csv", strings.ReplaceAll(clean, "\n", ",,\n\n,,,,,\n")}, {"a.csv", "\nsep=,\n,,,\n" + clean},
		{"a.tsv", tabs}, {"a.csv", tabs}, {"a.txt", utf16}, {"a.tsv.gz", gzipped(utf16)},
		{"a.csv", "zip;mag;at;felt\n01234;1.234,5;Île, AK;True\n12345;−2;;False\n"},
		{"a.csv", "sep=|\nzip|mag|at|felt\n01234|1\u00a0234,5|Île, AK|true\n12345|-2||false\n"},
		{"a.csv", "\"zip\",\"mag\",\"at\",\"felt\"\n\"01234\",\"1,234.5\",\"Île, AK\",\"true\"\n\"12345\",\"-2\",\"\",\"false\"\n"},
		{"a.csv", " zip , mag , at , felt\n01234 , 1234.5, \"Île, AK\" , true \n 12345,-2 , ,false\n"},
		{"a.csv", strings.Replace(clean, "12345", "\ufeffzip,mag,at,felt\n12345", 1)},
		{"pandas.csv", ",zip,mag,at,felt\n0,01234,1234.5,\"Île, AK\",True\n7,12345,-2,,False\n"},
		{"R.csv", "\"\";\"zip\";\"mag\";\"at\";\"felt\"\n\"1\";\"01234\";1234,5;\"Île, AK\";TRUE\n\"2\";\"12345\";-2;\"\";FALSE\n"},
		{"a.txt", "{\"zip\":\t\"01234\",\"mag\":1234.5,\"at\":\"Île, AK\",\"felt\":true}\n" + `{"zip":"12345","mag":-2,"felt":false}`},
	} {
		check(t, Options{Format: FormatOf(file[0])}, file[1], `{"zip":"01234","mag":1234.5,"at":"Île, AK","felt":true} {"zip":"12345","mag":-2,"felt":false}`, "")
	}
}

func TestAColumnHasOneType(t *testing.T) {
	for _, c := range [][3]string{
		{"12345|01234", `"12345" "01234"`}, {"123|A12|7", `"123" "A12" "7"`}, {"100|1E5", `"100" "1E5"`},
		{"12|14|12a", `"12" "14" "12a"`}, {"123456|12e456|4ca7b3", `"123456" "12e456" "4ca7b3"`}, {"1|2|#DIV/0!", `1 2 !4`}, {"1e+05|1E+05|2", `1e+05 1E+05 2`},
		{"1.50|1E5|-0|2e-3", `1.50 1E5 -0 2e-3`}, {"+4412345|12", `"+4412345" "12"`}, {"+44|+1", `"+44" "+1"`}, {"+3|.5|-2", `3 0.5 -2`},
		{"18446744073709551615|1", `18446744073709551615 1`}, {"89014103211118510720|1", `"89014103211118510720" "1"`},
		{"NA|4.5|NaN|null|#N/A|-", `_ 4.5 _ _ _ _`}, {"NA|US|null", `"NA" "US" "null"`}, {"NaN|NaN", `_ _`},
		{"TRUE|false|NA", `true false _`}, {"Dune|1984|Emma", `"Dune" "1984" "Emma"`}, {"10.100.200.250|10.0.0.1", `"10.100.200.250" "10.0.0.1"`},
		{"1,234|2,000,000", `1234 2000000`}, {"1,234|2,5", `1.234 2.5`}, {"1.234", `1.234`},
		{"4.5|high|3", `4.5 !3 3`, `"high" in column "v" is not a number`}, {"4|unknown", `4 !3`, "--schema"}, {"4.5|05.2|1", `4.5 !3 1`},
		{"1,234|7", `!2 7`, "could be 1234 or 1.234"}, {"1.5|2.5|3,5", `1.5 2.5 !4`, "decimal mark"}, {"true|true|maybe", `true true !4`, "TRUE or FALSE"},
	} {
		want := strings.Fields(c[1])
		for i, value := range want {
			if value == "_" {
				want[i] = "{}"
			} else if value[0] != '!' {
				want[i] = `{"v":` + value + "}"
			}
		}
		check(t, Options{Format: TSV}, "v\tw\n"+strings.ReplaceAll(c[0], "|", "\t\n")+"\t\n", strings.Join(want, " "), c[2])
	}
}

func TestNumbersThatBecomeTextGetANote(t *testing.T) {
	var noted []string
	text := "zip,name,lon,price,id,dial\n01234,Emma,007.5,$5,12,+44\n12345,Dune,012.25,$6.50,A12,+1\n"
	transcript(t, Open(strings.NewReader(text), Options{Format: CSV, Note: func(_ string, args ...any) { noted = append(noted, fmt.Sprint(args...)) }}))
	if got := strings.Join(noted, " "); got != "lon price id dial" {
		t.Errorf("the notes are about %s", got)
	}
}

func TestFaultsNameTheirLineAndCause(t *testing.T) {
	for _, c := range [][3]string{
		{"a,b\n1,2,3\n4,5\n6\n7,8\n", `!2 {"a":4,"b":5} !4 {"a":7,"b":8}`, "line 2: the row has 3 cells, and the header 2"},
		{"a,b\n1,\"x\r\ny\"\n2,\"open\n3,z\n4,\"w\"\n5,\"end", `{"a":1,"b":"x\ny"} !4 {"a":3,"b":"z"} {"a":4,"b":"w"} !7`, "line 4: a quoted cell"},
		{"a,b\n1,5\" pipe\n2,\" x \"\n", `{"a":1,"b":"5\" pipe"} {"a":2,"b":" x "}`},
		{"a\tb\n\"Al\" Y\t\"open\n\"x\"\t5\"\n\"t\tu\"\t\"v\nw\"\n", `{"a":"\"Al\" Y","b":"\"open"} {"a":"\"x\"","b":"5\""} {"a":"t\tu","b":"v\nw"}`},
		{"a\tb\n1\t\"open\n2\t5\"\n", `{"a":1,"b":"\"open"} {"a":2,"b":"5\""}`},
		{"a,b\n1,caf\xe9\n2,x\n", `!2 {"a":2,"b":"x"}`, "windows-1252"},
		{"a;b\n1.234;x\n", `!2`, "could be 1.234 or 1234"},
		{"a,b\n1," + strings.Repeat("x", 2*maxRow) + "\n2,y\n", `!2 {"a":2,"b":"y"}`, "too large"},
		{"a,b\nx,1\ny,2\nTotal,3\n", `{"a":"x","b":1} {"a":"y","b":2} !4`, "looks like totals"},
		{"a,b\nx,1\nTotal,3\nz,4\n", `{"a":"x","b":1} {"a":"Total","b":3} {"a":"z","b":4}`},
		{"a,b\nSum,1\nSum,3\n", `{"a":"Sum","b":1} {"a":"Sum","b":3}`},
		{"a,b\n1,x" + strings.Repeat(",", maxSeparators) + "\n2,y\n", `!2 {"a":2,"b":"y"}`, "too large"},
		{"a,a\n1,2\n", "stop", `two columns named "a"`},
		{",a\nNome,2\n", "!2", "column 1, which has no name"},
		{"4.5,Nome\n3.1,Kiana\n", "stop", "put a line of names first"},
		{"Quakes\n\na,b\n1,2\n", "!3 !4", "line 1 is a title"},
		{"Quakes,,\na,b,c\n1,2,3\n", "!2 !3", "line 1 is a title"},
		{"Quakes\na;b\n1;2\n", "stop", "this is a title"},
		{"Quakes, March\na;b\n1;2,5\n3;4,5\n", "stop", "this is a title"},
		{"{\"a\":1}\n", "stop", "--format json"},
		{"a,b\n", ""}, {"", ""},
	} {
		check(t, Options{Format: CSV}, c[0], c[1], c[2])
	}
}

func TestSchemaTypesColumns(t *testing.T) {
	document, err := schema.Parse([]byte(`{"properties": {"zip": {"type": "string"}, "n": {"type": ["integer", "null"]}, "ok": {"type": "boolean"},
		"at": {"type": "object", "properties": {"lat": {"type": "number"}, "name": {"type": "string"}}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	checker := schema.Compile(document)
	o := Options{Format: CSV, Schema: func(names []string) ([]schema.Column, error) { return checker.Columns(names), nil }}
	check(t, o, "at.lat,zip,n,at.name,ok,x.y\n1.5,12345,007,66,1,2\n,NA,NA,,FALSE,\n,,many,,,\n",
		`{"at":{"lat":1.5,"name":"66"},"n":7,"ok":true,"x.y":2,"zip":"12345"} {"ok":false,"zip":"NA"} !4`, "as the schema has it")
	check(t, o, "at.alt,at.lat\n7,1\n", `{"at":{"alt":7,"lat":1}}`, "")

	if document, err = schema.Parse([]byte(`{"properties": {"n": {}}, "additionalProperties": {"type": "string"}}`)); err != nil {
		t.Fatal(err)
	}
	checker = schema.Compile(document)
	check(t, o, "n,id\n1,2\n", `{"n":1,"id":"2"}`, "")
}

func TestALateRowTypesAFileAndStopsAFeed(t *testing.T) {
	text := "zip\n" + strings.Repeat("12345\n", 20_000) + "01234\n"
	if e, _ := Open(strings.NewReader(text), Options{Format: CSV, Copy: strings.NewReader(text)}).Read(); e.String() != `{"zip":"12345"}` {
		t.Errorf("the file starts with %v", e)
	}
	synctest.Test(t, func(t *testing.T) {
		in, feed := io.Pipe()
		go func() {
			for _, piece := range []string{"zip,mag\n", "12345,\n1", "1,4.5\n", "01234,1\n"} {
				_, _ = io.WriteString(feed, piece)
				time.Sleep(time.Hour)
			}
			feed.Close()
		}()
		start, r := time.Now(), Open(in, Options{Format: CSV})
		if e, _ := r.Read(); e.String() != `{"zip":12345}` || time.Since(start) > time.Hour+time.Second {
			t.Errorf("the feed starts with %v after %v", e, time.Since(start))
		}
		if got, messages := transcript(t, r); got != `{"zip":11,"mag":4.5} !4` || !strings.Contains(messages, `"01234" in column "zip"`) {
			t.Errorf("got %s: %s", got, messages)
		}
	})
}

func TestDamagedGzipIsNeverAQuietEnd(t *testing.T) {
	for format, text := range map[Format]string{CSV: "n\n1234\n1234", JSON: `{"n":1234}{"n":1234}`} {
		whole := gzipped(text)
		damaged := []string{whole + "more", whole[:len(whole)-5] + "\x55" + whole[len(whole)-4:]}
		for n := 1; n < len(whole); n++ {
			damaged = append(damaged, whole[:n])
		}
		for _, data := range damaged {
			got, messages := transcript(t, Open(strings.NewReader(data), Options{Format: format, Copy: strings.NewReader(data)}))
			if strings.ReplaceAll(got, `{"n":1234} `, "") != "stop" || !strings.Contains(messages, textfile.ErrDamaged.Error()) {
				t.Errorf("%q: got %s: %s", data, got, messages)
			}
		}
	}
}

func TestAnEndlessRowIsRefused(t *testing.T) {
	for start, filler := range map[string]string{"": ",", "a,b\n": "x", "a,b\n1,": " ", "a,b\n1,\"": strings.Repeat("x", 99) + "\n"} {
		in := strings.NewReader(start + strings.Repeat(filler, 2*maxPreview/len(filler)))
		if _, err := Open(in, Options{Format: CSV}).Read(); !IsFault(err) || in.Len() == 0 {
			t.Errorf("%q: got %v, with %d bytes unread", start, err, in.Len())
		}
	}
}

func TestEveryRowIsReadOrReported(t *testing.T) {
	pieces := []string{"a", " b", ",", ";", `"`, "\n", "é"}
	for seed := range uint64(300) {
		rng := rand.New(rand.NewPCG(seed, 2))
		text, want := bytes.NewBufferString("id,s\n"), []string{}
		for id := range 8 {
			if rng.IntN(4) == 0 {
				want = append(want, fmt.Sprint("!", 1+strings.Count(text.String(), "\n")))
				text.WriteString([]string{"1,\"open\n", "1,\"a\"b\n", "x,a\xff\n"}[rng.IntN(3)])
				continue
			}
			s := "x" + pieces[rng.IntN(len(pieces))] + pieces[rng.IntN(len(pieces))] + "y"
			_ = csv.NewWriter(text).WriteAll([][]string{{fmt.Sprint(id), s}})
			want = append(want, fmt.Sprintf(`{"id":%d,"s":%q}`, id, s))
		}
		check(t, Options{Format: CSV}, text.String(), strings.Join(want, " "), "")
	}
}
