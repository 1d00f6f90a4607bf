package client_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"filippo.io/age"

	"github.com/weir-relay/weir/client"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

func publishSealed(t *testing.T, c *client.Client, to *age.X25519Identity, text string) {
	t.Helper()
	s, err := c.NewSealer(client.Sealing{Recipients: []age.Recipient{to.Recipient()}, Clear: []string{"n"}})
	tb.Check(t, err)
	e, err := s.Seal("audit", tb.Event("%s", text))
	tb.Check(t, err)
	tb.Check(t, c.Publish(t.Context(), "audit", e))
}

func TestSealingGetsNothingPastAGrantOrAFilter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, key := tb.Start(t, tb.Memory(), ""), must(age.GenerateX25519Identity())
		sub := must(b.Dial(b.Issue("desk", tb.Subscribe("audit"))).Subscribe(t.Context(), "audit", "n > 0 AND drill IS NULL"))
		opener, agent := client.NewOpener(key), b.Dial(b.Issue("agent", tb.Publish("audit: urgent IS NULL")))
		expect := func(want string) client.Message {
			t.Helper()
			m := must(sub.Next(t.Context()))
			if e, err := opener.Open(m); err == nil && e.String() != want || err != nil && !strings.Contains(err.Error(), want) {
				t.Fatalf("got %s, %v; want %s", e, err, want)
			}
			return m
		}
		publishSealed(t, agent, key, `{"user":"ada","n":1}`)
		first := expect(`{"user":"ada","n":1}`)
		tb.Check(t, b.Dial(b.Issue("copier", tb.Publish("audit"))).Publish(t.Context(), "audit", first.Event))
		expect("made for another publisher")
		publishSealed(t, agent, key, `{"n":2,"urgent":true}`)
		expect("outside the publisher's grant")
		publishSealed(t, agent, key, `{"n":3,"drill":true}`)
		expect("only while sealed")
		tb.Check(t, agent.Publish(t.Context(), "audit", tb.Event(`{"n":4}`)))
		expect(`{"n":4}`)

		stored := must(client.NewVerifier(b.Issue("auditor").Roots).Verify(must(first.MarshalJSON())))
		if e, err := opener.Open(stored); err != nil || e.Get("user").Text() != "ada" {
			t.Errorf("a signed line opened as %s, %v", e, err)
		}
		if _, err := client.NewOpener().Open(stored); !errors.Is(err, client.ErrNotRecipient) {
			t.Errorf("with no identity: %v", err)
		}
	})
}

func TestAPatternGroupsByASealedField(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, key := tb.Start(t, tb.Memory(), ""), must(age.GenerateX25519Identity())
		w := watch(t, b, "(n > 0) 2 TIMES WITHIN 1m BY user", client.WatchOptions{Opener: client.NewOpener(key)})
		agent := b.Dial(b.Issue("agent", tb.Publish("audit")))
		publishSealed(t, agent, key, `{"n":1,"user":"ada"}`)
		publishSealed(t, agent, key, `{"n":2,"user":"bo"}`)
		publishSealed(t, agent, must(age.GenerateX25519Identity()), `{"n":3,"user":"ada"}`)
		publishSealed(t, agent, key, `{"n":4,"user":"ada"}`)
		w.expectError(client.ErrNotRecipient)
		w.expect("1 4")
	})
}
