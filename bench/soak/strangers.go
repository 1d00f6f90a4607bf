package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/cmd/weir/demo"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/async"
)

const (
	noticeType  = "notice"
	reviewAfter = 15 * time.Second
)

// reviewStrangers has one stranger after another held, each at the next relay, and decides on it.
// A released stranger is not held again and a confirmed one is throttled, so each has one turn.
func (t *traffic) reviewStrangers() error {
	for turn := 0; t.posting.Err() == nil; turn++ {
		name, at := fmt.Sprint("visitor-", turn), turn%relays
		held, err := t.postNotices(name, at)
		if err != nil {
			return err
		}
		if held == 0 {
			return fmt.Errorf("no notice of %s was held", name)
		}
		t.counts[noticesHeld].Add(held)
		async.Sleep(t.posting, reviewAfter)

		verb, counter := "release", noticesReleased
		if turn%2 == 1 {
			verb, counter = "confirm", noticesDiscarded
		}
		out, err := t.mesh.command(t.life, at, "", "spam", verb, name, "--json")
		if err != nil {
			return err
		}
		var decision admin.SpamDecision
		if err := json.Unmarshal(out, &decision); err != nil {
			return fmt.Errorf("the answer of weir spam %s: %w", verb, err)
		}
		t.counts[counter].Add(decision.Events)
	}
	return nil
}

// postNotices sends one link to every town, as a new holder of a shared invite.
func (t *traffic) postNotices(name string, at int) (held int64, _ error) {
	terms := admin.Terms{Name: name, Publish: []string{noticeType}, TTL: admin.Seconds(time.Hour.Seconds())}
	claims, err := terms.Claims(time.Now())
	if err != nil {
		return 0, err
	}
	claims.Invite = "visitors"
	id, err := t.mesh.org.IssueClaims(claims)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(t.life, stepTimeout)
	defer cancel()
	conn, err := client.Dial(ctx, client.Config{Identity: id, Relay: t.mesh.nodes[at].Address})
	if err != nil {
		return 0, err
	}
	text := event.String(fmt.Sprintf("The road is closed tonight, so see https://%s.example/detour for another way", name))
	var notices []map[string]event.Value
	for n, town := range demo.Towns {
		notices = append(notices, map[string]event.Value{"n": event.Int(int64(n)), "town": event.String(town), "text": text})
	}
	held, err = t.post(conn, noticeType, notices, &t.notices)
	return held, errors.Join(err, conn.Close())
}

// readNotices reads the logs, so that it is due every notice that is not discarded.
func (t *traffic) readNotices(m *member) error {
	conn, err := client.Dial(t.life, m.Config)
	if err != nil {
		return err
	}
	defer conn.Close()
	sub, err := conn.Follow(t.life, noticeType, "", client.From{Since: time.Minute})
	if err != nil {
		return err
	}
	m.ready()
	for notice, err := range sub.All(t.life) {
		switch {
		case err == nil:
			t.notices.arrive(eventKey(notice.Publisher.Name(), notice.Event.Get("n")))
		case errors.Is(err, client.ErrHeld):
		case errors.Is(err, client.ErrGap):
			t.notices.gap()
		default:
			return err
		}
	}
	return nil
}
