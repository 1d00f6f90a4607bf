package main

import (
	"github.com/weir-relay/weir/blacklist/evidence"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/rawclient"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/pla"
)

// overspend HOME AGE-IDENTITY FILE signs 500 events at once, and writes the evidence.
func (s *story) overspend(args []string) {
	h, err := home.Open(s.ts.MkAbs(args[0]), home.Lock{AgeIdentity: s.ts.MkAbs(args[1])})
	s.ts.Check(err)
	id, err := h.Identity()
	s.ts.Check(err)
	var p pla.Packet
	s.ts.Check(p.Parse(rawclient.Sign(id.Key, rawclient.Header(id, identity.ID{}, "quake"), tb.Count(0, 500)...)))
	proof, _ := new(evidence.Witness).Note(&p, id.Credential)
	s.write(args[2], string(proof)+"\n")
}
