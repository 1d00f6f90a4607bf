package client_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

const signedEvent = `{"mag":4.50,"id":9007199254740993,"at":{"x":1e2,"y":"é"},"tags":["a",1.0],"huge":1e999,"u":18446744073709551615,"lon":-122.123456789012345,"tiny":1e-999}`

// signedLine returns the line of one event from the middle of a burst.
func signedLine(t testing.TB) (string, identity.Roots) {
	b := tb.Start(t, tb.Loopback(), "")
	e, err := tb.Event("%s", signedEvent).WithPayload([]byte("hi"))
	tb.Check(t, err)
	sub, r := b.Watch("quake"), b.Raw(b.Issue("net", tb.Publish("quake")), "quake")
	r.Publish(r.Header("quake"), tb.Event(`{"secret":0}`), e, tb.Event(`{"secret":2}`))
	tb.Expect(t, sub, `{"secret":0}`)
	m, err := sub.Next(tb.Context(t))
	tb.Check(t, err)
	line, err := m.MarshalJSON()
	tb.Check(t, err)
	return string(line), b.Identity.Roots
}

func TestASignedLineSurvivesRespellingButNoChange(t *testing.T) {
	line, roots := signedLine(t)
	verifier := client.NewVerifier(roots)
	for _, c := range []struct {
		old, new string
		want     error
	}{
		{"", "", nil},
		{`"mag":4.50`, `"mag": 4.5`, nil},
		{`{"x":1e2,"y":"é"}`, `{"y":"\u00e9","x":100}`, nil},
		{`1.0]`, `1]`, nil},
		{`4.50`, `4.51`, client.ErrBadSignature},
		{`4.50`, `"4.50"`, client.ErrBadSignature},
		{`740993`, `740992`, client.ErrBadSignature},
		{`1e999`, `2e999`, client.ErrBadSignature},
		{`1e999`, `1e998`, client.ErrBadSignature},
		{`1e-999`, `0`, client.ErrBadSignature},
		{`551615`, `551614`, client.ErrBadSignature},
		{`789012345`, `789012346`, client.ErrBadSignature},
		{`-122.123456789012345`, `-1.221234567890123450e2`, nil},
		{`"a",1.0`, `1.0,"a"`, client.ErrBadSignature},
		{`"mag":4.50,`, ``, client.ErrBadSignature},
		{`"mag"`, `"more":null,"mag"`, client.ErrBadSignature},
		{`"type":"quake"`, `"type":"quake.big"`, client.ErrBadSignature},
		{`"publisher":"`, `"publisher":"a`, client.ErrBadSignature},
		{`"time":"2`, `"time":"3`, client.ErrBadSignature},
		{`"aGk="`, `"aG8="`, client.ErrBadSignature},
		{`"payload":"aGk=",`, ``, client.ErrBadSignature},
		{`"type"`, `"Event":{},"type"`, client.ErrBadSignature},
		{`"proof":"eyJ`, `"proof":"eyK`, client.ErrUntrusted},
	} {
		if !strings.Contains(line, c.old) {
			t.Fatalf("%s is not in %s", c.old, line)
		}
		m, err := verifier.Verify([]byte(strings.Replace(line, c.old, c.new, 1)))
		if !errors.Is(err, c.want) || err == nil && (m.Event.String() != signedEvent || m.Publisher.Name() != "net") {
			t.Errorf("%s to %s: got %v (error %v), want the error %v", c.old, c.new, m.Event, err, c.want)
		}
	}
	if _, err := client.NewVerifier(tb.NewOrganisation(t).Issue("other").Roots).Verify([]byte(line)); !errors.Is(err, client.ErrUntrusted) {
		t.Errorf("under another root: %v", err)
	}
}

func FuzzVerify(f *testing.F) {
	line, roots := signedLine(f)
	verifier := client.NewVerifier(roots)
	// Keys differ from run to run, so the input is an edit to this run's line.
	f.Add(uint16(0), uint8(0), "")
	f.Add(uint16(150), uint8(1), "9")
	f.Add(uint16(len(line)-10), uint8(1), "A")
	f.Fuzz(func(t *testing.T, at uint16, cut uint8, insert string) {
		start := min(int(at), len(line))
		m, err := verifier.Verify([]byte(line[:start] + insert + line[min(start+int(cut), len(line)):]))
		if err != nil {
			return
		}
		if again, err := m.MarshalJSON(); err != nil || string(again) != line {
			t.Fatalf("an edited line verified as %s (error %v)", again, err)
		}
	})
}
