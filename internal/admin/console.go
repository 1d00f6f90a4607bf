package admin

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/identity"
)

// The calls that the console adds. All need the admin role.
const (
	// Console makes a link that signs one browser in as the caller.
	Console Method[ConsoleRequest, Ticket] = "console"

	Traffic     Method[TrafficQuery, History]      = "traffic"
	Graph       Method[None, Vertex]               = "graph"
	FindParties Method[Search, Page[Account]]      = "ids.find"
	FindListed  Method[Search, Page[Listing]]      = "list.find"
	FindCases   Method[CaseSearch, Page[SpamCase]] = "spam.find"
	FindAudit   Method[Search, Page[AuditEntry]]   = "audit.find" // the latest first
	Zones       Method[None, Zone]                 = "zones"
	// Portrait has no item unless floodwatch has the publisher's events.
	Portrait Method[PortraitQuery, EventSamples] = "portrait"
)

// A ConsoleRequest says where the browser will reach the relay's HTTP port, if not where that listens.
type ConsoleRequest struct {
	URL string `json:"url,omitempty"`
}

// A Ticket is a link that works once.
type Ticket struct {
	Link    string    `json:"link"`
	Expires time.Time `json:"expires"`
}

// ParseConsoleURL reads the URL of a [ConsoleRequest]. It refuses one that would cross a network in the clear.
func ParseConsoleURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || len(text) > 1000 || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || u.RawQuery+u.Fragment != "":
		return nil, fmt.Errorf("%.80q is not the URL of a relay's HTTP port; write it as http://127.0.0.1:7461 or https://relay.example", text)
	case u.Scheme == "http" && !IsLoopback(u.Hostname()):
		return nil, errors.New("plain HTTP would show the console's secret to the network; use an SSH tunnel and http://127.0.0.1:PORT, or a TLS proxy and https://")
	}
	return u, nil
}

// IsLoopback reports whether a host, with no port, can only be the browser's own machine.
func IsLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return err == nil && addr.IsLoopback() || strings.EqualFold(host, "localhost")
}

// A TrafficQuery asks for the finest history that reaches back as far as Span.
type TrafficQuery struct {
	Span Seconds `json:"span"`
}

// A History has a Point for each Step, between Now less Span and Now, in which something happened.
type History struct {
	Now    time.Time `json:"now"`
	Span   Seconds   `json:"span"`
	Step   Seconds   `json:"step"`
	Points []Point   `json:"points"`
}

// A Point counts events. A refusal that covers none, as of a connection, counts as one.
type Point struct {
	Start    time.Time        `json:"start"`
	Accepted int64            `json:"accepted"`
	Refused  map[string]int64 `json:"refused,omitempty"`  // by reason
	Observed map[string]int64 `json:"observed,omitempty"` // only counted, and let through
}

// A Vertex is a relay, and the links that it names.
type Vertex struct {
	ID        identity.ID `json:"id"`
	Name      string      `json:"name,omitempty"` // empty if its credential is not trusted
	Reachable bool        `json:"reachable"`
	Links     []Edge      `json:"links"`
}

// An Edge is one end's account of a link.
type Edge struct {
	Peer   identity.ID `json:"peer"`
	Alarms int         `json:"alarms,omitzero"`
}

// A Search asks for a page of what contains Text. In is a list's name, or for identities a
// standing, "flagged" (any verdict that is remembered) or "connected". Without In, all are searched.
type Search struct {
	In     string `json:"in,omitempty"`
	Text   string `json:"text,omitempty"`
	Offset int    `json:"offset,omitzero"`
}

// A CaseSearch asks for a page of the cases that contain Text. First comes the one that Publisher
// and Type name, then those with events that only an admin can release, then those with reports.
type CaseSearch struct {
	Publisher identity.ID `json:"publisher,omitzero"` // with its other keys
	Type      string      `json:"type,omitempty"`     // with those below it
	Text      string      `json:"text,omitempty"`
	Offset    int         `json:"offset,omitzero"`
}

// PageSize is the most rows of a Page.
const PageSize = 50

// A Page is part of what a search finds. Total is -1 if there are more, which were not counted.
type Page[Row any] struct {
	Rows  []Row `json:"rows"`
	Total int   `json:"total"`
}

// An Account is an identity as it now stands. Its address is not judged.
type Account struct {
	Holder
	Usage
	Standing string `json:"standing"`          // as in [Explanation]
	Flagged  string `json:"flagged,omitempty"` // the rule of a verdict that is remembered, unless it is exempt
}

// Usage is the state of an identity's own budget, which is known while it is connected or has spent some.
type Usage struct {
	Connections int     `json:"connections"`
	Limited     bool    `json:"limited"`
	Rate        float64 `json:"rate,omitzero"` // events a second
	Spent       float64 `json:"spent"`         // the part of its burst, of events or else of bytes
}

// A Listing is one entry of a list.
type Listing struct {
	List   string `json:"list"`
	Key    string `json:"key"`
	Domain bool   `json:"domain,omitzero"` // the key is one
	Name   string `json:"name,omitempty"`  // of a known identity
	Except bool   `json:"except,omitzero"`
	Reasons
	Until time.Time `json:"until,omitzero"`
}

// A Zone is an outside DNS blacklist.
type Zone struct {
	Name    string `json:"name"`
	Healthy bool   `json:"healthy"`
	Cause   string `json:"cause,omitempty"`
	Note    string `json:"note,omitempty"`
}

// A PortraitQuery names a publisher by its id. Without a Type, that of its verdict is meant.
type PortraitQuery struct {
	Target string `json:"target"`
	Type   string `json:"type,omitempty"`
}

// EventSamples has a publisher's latest events, oldest first, and a sample of honest ones. Each is
// an object of the attributes that floodwatch judges by.
type EventSamples struct {
	Own   []jsontext.Value `json:"own"`
	Usual []jsontext.Value `json:"usual"`
}
