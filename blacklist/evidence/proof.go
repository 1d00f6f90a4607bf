package evidence

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
)

const (
	version = 1
	// maxHeaders bounds the signatures that a proof can make its reader check.
	maxHeaders = 2048
)

// A proofJSON is a proof as JSON. Its claims repeat what the headers show, for people.
type proofJSON struct {
	Version int `json:"evidence"`
	claims
	Credential string   `json:"credential"`
	Headers    []string `json:"headers"` // with their signatures, by ascending sequence number
}

type claims struct {
	Publisher string `json:"publisher"`
	Type      string `json:"type"`
	Events    int    `json:"events"`
	From      string `json:"from"`
	To        string `json:"to"`
}

var headerEncoding = base64.RawURLEncoding.Strict()

// A Flood is what a proof shows.
type Flood struct {
	Publisher *identity.Credential
	Type      string
	Events    int
	From, To  time.Time // the earliest and the latest signed time
}

// String returns a clause, such as "it signed 500 events in 1.2s, where its
// allowance is 100 a second with a burst of 200".
func (f Flood) String() string {
	a, within := allowanceOf(f.Publisher), "at once"
	if span := f.To.Sub(f.From); span > 0 {
		within = "in " + (span + time.Millisecond - 1).Truncate(time.Millisecond).String()
	}
	return fmt.Sprintf("it signed %d events %s, where its allowance is %s a second with a burst of %.0f",
		f.Events, within, strconv.FormatFloat(a.rate, 'f', -1, 64), a.burst)
}

func (f Flood) claims() claims {
	return claims{f.Publisher.Signer().ID, f.Type, f.Events, f.From.UTC().Format(time.RFC3339Nano), f.To.UTC().Format(time.RFC3339Nano)}
}

// Is reports whether a JSON object is meant as a proof, sound or not.
func Is(text []byte) bool {
	var l struct {
		Version *float64 `json:"evidence"`
	}
	// The first test spares most signed events a second parse.
	return bytes.Contains(text, []byte(`"evidence"`)) && json.Unmarshal(text, &l) == nil && l.Version != nil
}

// Check verifies a proof offline. It judges the credential at the signed times, and
// by the revocations given. Other programs may have reordered or respaced the JSON,
// but no value may differ. The error is a [*wire.Refusal].
func Check(proof []byte, roots identity.Roots, revoked identity.Revocations) (Flood, error) {
	var l proofJSON
	if err := json.Unmarshal(proof, &l, json.RejectUnknownMembers(true)); l.Version > version {
		return Flood{}, wire.Refuse(wire.Malformed, "the evidence has format version %d, and this weir reads %d; upgrade it", l.Version, version)
	} else if err != nil || l.Version != version {
		return Flood{}, wire.Refuse(wire.Malformed, "this is not evidence as a relay writes it; get it again from `weir why --evidence`")
	}
	if len(l.Headers) > maxHeaders {
		return Flood{}, wire.Refuse(wire.TooLarge, "the evidence has more than %d headers", maxHeaders)
	}
	cred, err := roots.Verify(l.Credential)
	if err != nil {
		return Flood{}, wire.Refuse(wire.Untrusted, "the publisher: %v", err)
	}
	if err := revoked.Check(cred); err != nil {
		return Flood{}, wire.Refuse(wire.Revoked, "the publisher: %v", err)
	}
	headers := make([][]byte, len(l.Headers))
	for i, text := range l.Headers {
		// The decoder skips line breaks, hence the lengths.
		if headers[i], err = headerEncoding.DecodeString(text); err != nil || headerEncoding.EncodedLen(len(headers[i])) != len(text) {
			return Flood{}, wire.Refuse(wire.BadSignature, "header %d is damaged", i+1)
		}
	}
	flood, refusal := verifyHeaders(headers, cred)
	if refusal != nil {
		return Flood{}, refusal
	}
	if flood.claims() != l.claims {
		return Flood{}, wire.Refuse(wire.BadSignature, "the publisher, type, events or times are not what the headers show")
	}
	return flood, nil
}

// verifyHeaders is the one rule by which proofs are both made and checked.
func verifyHeaders(headers [][]byte, cred *identity.Credential) (Flood, *wire.Refusal) {
	key, err := pla.NewPublicKey(cred.Key())
	if err != nil {
		return Flood{}, wire.Refuse(wire.Untrusted, "the publisher: %v", err)
	}
	var first pla.Header
	var all span
	for i, signed := range headers {
		h, err := pla.VerifyHeader(signed, key)
		if i == 0 {
			first = h
		}
		switch {
		case err != nil:
			return Flood{}, wire.Refuse(wire.BadSignature, "header %d is not as the publisher signed it", i+1)
		case !h.Kind.HasEvents() || h.Credential != cred.Hash() || h.Stream != first.Stream || h.Type != first.Type:
			return Flood{}, wire.Refuse(wire.Invalid, "header %d is not of the same stream of events under this credential", i+1)
		case !all.add(&h):
			return Flood{}, wire.Refuse(wire.Invalid, "header %d adds no events after those before it", i+1)
		}
		if r := wire.CheckDates("at the signed time", cred, h.Time); r != nil {
			return Flood{}, r
		}
	}
	if !all.exceeds(allowanceOf(cred)) {
		return Flood{}, wire.Refuse(wire.Invalid, "the %d events are within the publisher's allowance", all.events)
	}
	return Flood{cred, first.Type, all.events, all.from, all.to}, nil
}

func marshal(f Flood, headers [][]byte) ([]byte, error) {
	l := proofJSON{Version: version, claims: f.claims(), Credential: f.Publisher.String()}
	for _, h := range headers {
		l.Headers = append(l.Headers, headerEncoding.EncodeToString(h))
	}
	return json.Marshal(&l)
}
