package main

import (
	"github.com/weir-relay/weir/blacklist/evidence"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/identity/home"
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
	s.ts.Check(p.Parse(tb.Sign(id.Key, tb.HeaderOf(id, identity.ID{}, "quake"), tb.Count(0, 500)...)))
	proof, _ := new(evidence.Witness).Note(&p, id.Credential)
	s.write(args[2], string(proof)+"\n")
}
