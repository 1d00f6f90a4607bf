package wire_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf8"

	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

var (
	subject = pla.StreamID([]byte("0123456789abcde\xff"))
	noon    = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
)

// reason returns that of a refusal, or "" for any other error.
func reason(err error) wire.Reason {
	if r, ok := errors.AsType[*wire.Refusal](err); ok && r != nil {
		return r.Reason
	}
	return ""
}

func bodyOf(t *testing.T, frame []byte) []byte {
	t.Helper()
	r := bytes.NewReader(frame)
	_, body, err := wire.ReadFrame(r, wire.MaxBody)
	if err != nil || r.Len() > 0 {
		t.Fatalf("%d bytes are left of the frame: %v", r.Len(), err)
	}
	return body
}

func TestFrames(t *testing.T) {
	large := bytes.Repeat([]byte{7}, 0x010203)
	stream := wire.AppendFrame(wire.AppendFrame(nil, wire.KindPing), wire.KindDeliver, large[:5], large[5:])
	if want := "\x04\x00\x00\x00\x0a\x01\x02\x03\x07"; !bytes.HasPrefix(stream, []byte(want)) {
		t.Fatalf("the frames start with %x", stream[:len(want)])
	}
	r := iotest.OneByteReader(bytes.NewReader(stream))
	if kind, body, err := wire.ReadFrame(r, 0); kind != wire.KindPing || len(body) != 0 || err != nil {
		t.Errorf("first: kind %d, %d bytes, %v", kind, len(body), err)
	}
	if kind, body, err := wire.ReadFrame(r, len(large)); kind != wire.KindDeliver || !bytes.Equal(body, large) || err != nil {
		t.Errorf("second: kind %d, %d bytes, %v", kind, len(body), err)
	}
	if _, _, err := wire.ReadFrame(r, 0); !errors.Is(err, io.EOF) {
		t.Errorf("at the end: %v", err)
	}
	if wire.Kind(0x7f).Optional() || !wire.Kind(0x80).Optional() {
		t.Error("optional kinds do not start at 128")
	}
}

func TestBadFrames(t *testing.T) {
	frame := wire.AppendFrame(nil, wire.KindState, []byte("body"))
	for n := 1; n < len(frame); n++ {
		if _, _, err := wire.ReadFrame(bytes.NewReader(frame[:n]), 4); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("cut at %d: %v", n, err)
		}
	}
	r := bytes.NewReader(frame)
	if _, _, err := wire.ReadFrame(r, 3); reason(err) != wire.TooLarge || r.Len() != 4 {
		t.Errorf("above the limit: %v, with %d bytes unread", err, r.Len())
	}
}

const fixedAck = "0123456789abcde\xff" + "\x00\x00\x00\x00\x00\x00\x00\x09" +
	"\x00\x00\x00\x00\x00\x00\x01\x00" + "\x00\x00\x00\x00\x00\x01\x00\x00" + "\x00\x00\x03\xe8"

const ackDetail = `{"refused":[{"seq":7,"count":2,"refusal":{"reason":"schema","message":"no"}}],` +
	`"stop":{"reason":"rate","message":"later","temporary":true,"retry_ms":2}}`

func TestAckSpelling(t *testing.T) {
	plain := wire.Ack{Stream: subject, Next: 9, Credit: wire.NewCredit(256, 65536, time.Millisecond)}
	refusing := plain
	refusing.Refused = []wire.Exception{{Seq: 7, Count: 2, Refusal: wire.Refuse(wire.Schema, "no")}}
	refusing.Stop = wire.Defer(wire.Rate, 2*time.Millisecond, "later")
	for body, ack := range map[string]wire.Ack{fixedAck: plain, fixedAck + ackDetail: refusing} {
		if got := ack.Append([]byte("x")); !bytes.Equal(got, wire.AppendFrame([]byte("x"), 7, []byte(body))) {
			t.Errorf("written as %q", got)
		}
		if got, err := wire.ParseAck([]byte(body)); err != nil || !reflect.DeepEqual(got, ack) {
			t.Errorf("read as %+v, %v", got, err)
		}
	}
}

func TestBadAcks(t *testing.T) {
	for _, body := range []string{
		"", fixedAck[:43], fixedAck + "{", fixedAck + "{}x", fixedAck + `{"refused":[{"seq":1,"count":1}]}`,
		fixedAck + `{"refused":[null]}`, fixedAck + `{"refused":[{"seq":-1,"refusal":{}}]}`,
	} {
		if _, err := wire.ParseAck([]byte(body)); reason(err) != wire.Malformed {
			t.Errorf("%q: got %v", body, err)
		}
	}
}

func TestWorstAckFitsInAFrame(t *testing.T) {
	for _, filler := range []string{"\x01", `"`, "🌊", "\xff", "x"} {
		long := wire.Refuse(wire.BadSignature, "%s", strings.Repeat(filler, 5000))
		ack := wire.Ack{Stop: wire.Defer(wire.Unavailable, time.Hour, "%s", long.Message)}
		for i := range uint64(pla.MaxLeaves) {
			ack.Refused = append(ack.Refused, wire.Exception{Seq: math.MaxInt64 + i, Count: 1, Refusal: long})
		}
		got, err := wire.ParseAck(bodyOf(t, ack.Append(nil)))
		if err != nil || len(got.Refused) != pla.MaxLeaves || !got.Stop.Temporary {
			t.Fatalf("%q: %d refusals, %v", filler, len(got.Refused), err)
		}
		for i, x := range got.Refused {
			if x.Seq != ack.Refused[i].Seq || x.Count != 1 || x.Refusal.Reason != long.Reason || x.Refusal.Message == "" {
				t.Fatalf("%q: refusal %d is %+v", filler, i, x)
			}
		}
	}
}

func TestWaitsRoundUpAndSaturate(t *testing.T) {
	for _, c := range []struct{ wait, credit, retry time.Duration }{
		{-time.Second, 0, 0},
		{0, 0, 0},
		{1, time.Microsecond, time.Millisecond},
		{time.Millisecond, time.Millisecond, time.Millisecond},
		{time.Millisecond + 1, 1001 * time.Microsecond, 2 * time.Millisecond},
		{math.MaxInt64, math.MaxUint32 * time.Microsecond, time.Hour},
	} {
		credit, retry := wire.NewCredit(1, 1, c.wait).Wait(), wire.Defer(wire.Rate, c.wait, "").Retry()
		if credit != c.credit || retry != c.retry {
			t.Errorf("%v: the credit waits %v and the refusal %v", c.wait, credit, retry)
		}
	}
}

func TestRefusalTextIsBounded(t *testing.T) {
	if r := wire.Refuse(wire.Schema, "%s", strings.Repeat("é", 601)); r.Message != strings.Repeat("é", 600) {
		t.Errorf("the message has %d characters", utf8.RuneCountInString(r.Message))
	}
}

type message interface {
	wire.Hello | wire.Welcome | wire.Refusal | wire.Result | wire.Gap
}

const (
	helloText   = `{"time":"2026-01-01T12:00:00.5Z","credential":"a~b"}`
	welcomeText = `{"keepalive_ms":10000,"credit":{"events":1,"bytes":2,"wait_us":0}}`
	refusalText = `{"reason":"listed","message":"no"}`
	resultText  = `{"subject":"MDEyMzQ1Njc4OWFiY2Rl/w==","seq":1}`
	gapText     = `{"subject":"MDEyMzQ1Njc4OWFiY2Rl/w==","events":3,"cause":` + refusalText + `}`
)

func checkSpelling[M message](t *testing.T, m M, text string) {
	t.Helper()
	if got := bodyOf(t, wire.AppendMessage(nil, wire.KindHello, &m)); string(got) != text {
		t.Errorf("written as %s, want %s", got, text)
	}
	for _, text := range []string{text, `{"newer":[{}],` + text[1:]} {
		if got, err := wire.ParseMessage[M]([]byte(text)); err != nil || !reflect.DeepEqual(*got, m) {
			t.Errorf("%s is read as %+v, %v", text, got, err)
		}
	}
}

func TestMessageSpelling(t *testing.T) {
	refusal := *wire.Refuse(wire.Listed, "no")
	checkSpelling(t, wire.Hello{Time: noon.Add(time.Second / 2), Credential: "a~b"}, helloText)
	checkSpelling(t, wire.Welcome{KeepaliveMS: 10000, Credit: wire.Credit{Events: 1, Bytes: 2}}, welcomeText)
	checkSpelling(t, refusal, refusalText)
	checkSpelling(t, wire.Result{Subject: subject, Seq: 1}, resultText)
	checkSpelling(t, wire.Gap{Subject: subject, Events: 3, Cause: refusal}, gapText)
}

func TestBadMessages(t *testing.T) {
	for _, text := range []string{``, `[]`, `{"seq":1,"seq":2}`, `{"seq":"1"}`, `{"seq":1.0}`, `{"subject":"MDEy"}`, "{\"x\":\"\xff\"}", `{}{}`} {
		if _, err := wire.ParseMessage[wire.Result]([]byte(text)); reason(err) != wire.Malformed {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestExpect(t *testing.T) {
	for _, c := range []struct {
		want, sent wire.Kind
		body       string
		reason     wire.Reason
	}{
		{wire.KindWelcome, wire.KindWelcome, welcomeText, ""},
		{wire.KindWelcome, wire.KindClose, refusalText, wire.Listed},
		{wire.KindWelcome, wire.KindClose, "{", wire.Malformed},
		{wire.KindWelcome, 0x80, "", wire.Malformed},
		// Before its hello, a peer is a stranger whose words are not passed on.
		{wire.KindHello, wire.KindClose, refusalText, wire.Malformed},
		{wire.KindHello, wire.KindHello, strings.Repeat(" ", wire.MaxHello-2) + "{}", ""},
		{wire.KindHello, wire.KindHello, strings.Repeat(" ", wire.MaxHello-1) + "{}", wire.TooLarge},
	} {
		_, err := wire.Expect[wire.Welcome](bytes.NewReader(wire.AppendFrame(nil, c.sent, []byte(c.body))), c.want)
		if reason(err) != c.reason || (err == nil) != (c.reason == "") {
			t.Errorf("kind %d for kind %d: got %v, want %q", c.sent, c.want, err, c.reason)
		}
	}
}

func TestRefusePacket(t *testing.T) {
	for err, want := range map[error]wire.Reason{pla.ErrSignature: wire.BadSignature, pla.ErrTooLarge: wire.TooLarge, pla.ErrMalformed: wire.Malformed} {
		if got := wire.RefusePacket(fmt.Errorf("wrapped: %w", err)); got.Reason != want || got.Temporary {
			t.Errorf("%v: got %+v", err, got)
		}
	}
}

func FuzzFrames(f *testing.F) {
	f.Add(wire.AppendFrame(wire.AppendFrame(nil, wire.KindPing), wire.KindHello, []byte(helloText)), uint16(100))
	f.Add([]byte("GET / HTTP/1.1\r\n"), uint16(100))
	f.Fuzz(func(t *testing.T, in []byte, limit uint16) {
		var again []byte
		for r := bytes.NewReader(in); ; {
			kind, body, err := wire.ReadFrame(r, int(limit))
			if len(body) > int(limit) {
				t.Fatalf("a body of %d bytes was made", len(body))
			}
			if err != nil {
				if !bytes.HasPrefix(in, again) || errors.Is(err, io.EOF) != (len(again) == len(in)) {
					t.Fatalf("read %x, then %v", again, err)
				}
				return
			}
			again = wire.AppendFrame(again, kind, body)
		}
	})
}

func FuzzAck(f *testing.F) {
	f.Add([]byte(fixedAck))
	f.Add([]byte(fixedAck + ackDetail))
	f.Fuzz(func(t *testing.T, body []byte) {
		ack, err := wire.ParseAck(body)
		if err != nil {
			if reason(err) != wire.Malformed {
				t.Fatal(err)
			}
			return
		}
		if len(body) > 64<<10 {
			return // writing it again may shorten its messages
		}
		if len(ack.Refused) == 0 {
			ack.Refused = nil
		}
		if again, err := wire.ParseAck(bodyOf(t, ack.Append(nil))); err != nil || !reflect.DeepEqual(again, ack) {
			t.Fatalf("%+v came back as %+v, %v", ack, again, err)
		}
	})
}

func checkRereads[M message](t *testing.T, body []byte) {
	m, err := wire.ParseMessage[M](body)
	if err != nil {
		if reason(err) != wire.Malformed {
			t.Fatal(err)
		}
		return
	}
	written := wire.AppendMessage(nil, wire.KindHello, m)
	again, err := wire.ParseMessage[M](written[wire.HeaderSize:])
	if err != nil || !bytes.Equal(wire.AppendMessage(nil, wire.KindHello, again), written) {
		t.Fatalf("%+v came back as %+v, %v", m, again, err)
	}
}

func FuzzMessages(f *testing.F) {
	for _, text := range []string{helloText, welcomeText, refusalText, resultText, gapText} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		checkRereads[wire.Hello](t, body)
		checkRereads[wire.Welcome](t, body)
		checkRereads[wire.Refusal](t, body)
		checkRereads[wire.Result](t, body)
		checkRereads[wire.Gap](t, body)
	})
}
