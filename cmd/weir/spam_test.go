package main

import (
	"fmt"
	"testing"
)

func TestSpamReportsCrossAClusterAndItsLinks(t *testing.T) {
	t.Parallel()
	s := newCluster(t, 1, 230, "")
	a, b := s.joinBoth()
	far := &member{home: "far", operator: "p0", address: reserve(t, 239)}
	s.run("weir", "issue", "far", "--home", "p0", "--role", "relay", "--out", "far")
	s.serve(far, "--peer", a.address, "--peer", b.address)
	s.write("one.json", orders(0, 0, 1))
	for _, m := range s.members {
		s.eventually(m, `"state":"up"`, "peers", "--json")
	}
	for _, home := range []string{"sender", "reader0", "reader1", "reader2"} {
		s.run("weir", "issue", home, "--home", "p0", "--publish", "tick", "--subscribe", "tick", "--out", home)
	}
	// One of the two processes has the links, and the other has to ask it.
	for _, ingress := range []*member{a, far} {
		sub := s.as("p0", b, "sub", "tick", "--signed", "--count", "1")
		sub.await(subscribed)
		s.as("sender", ingress, "pub", "tick", "one.json").finish(0)
		sub.finish(0)
		s.write("signed.jsonl", sub.stdout())
		for i, at := range []*member{a, b, far} {
			s.as(fmt.Sprint("reader", i), at, "spam", "report", "signed.jsonl").expect(0, "1 event reported")
		}
		s.eventually(ingress, `"reports":3`, "spam", "list", "--json")
	}
	s.eventually(b, `"reports":3`, "spam", "list", "--json")
}
