package main

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
)

// This file reads a running relay's store, as the lines that a restored one loads.

func fetchRecords(s *session) ([]byte, error) {
	ours, err := s.home.Credentials()
	if err != nil {
		return nil, err
	}
	var records []admin.Record
	err = s.atLength(func(ctx context.Context, conn *adminclient.Conn) error {
		standing, err := adminclient.Do(ctx, conn, admin.Status, admin.None{})
		if err != nil {
			return err
		}
		if len(standing) == 0 || !slices.ContainsFunc(ours, func(c *identity.Credential) bool { return c.ID() == standing[0].Relay }) {
			return badInputf("the relay at %s belongs to another home; name this one's with --relay", s.address)
		}
		records, err = adminclient.Do(ctx, conn, admin.Backup, admin.None{})
		return err
	})
	if err != nil {
		return nil, err
	}
	return recordLines(records)
}

// fetchEvents yields each log up to where it ended at the start, a few megabytes at a time.
func fetchEvents(s *session) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		logs, err := call(s, admin.Logs, admin.None{})
		for _, l := range logs {
			records := []admin.Record{{Log: &l}}
			for len(records) > 0 && err == nil {
				if !yield(recordLines(records)) {
					return
				}
				records, err = fetchEntries(s, &l)
			}
		}
		if err != nil {
			yield(nil, fmt.Errorf("reading the retained events: %w", err))
		}
	}
}

// fetchEntries returns a log's first entries, and moves its First past them.
func fetchEntries(s *session, l *admin.Log) (records []admin.Record, _ error) {
	pieces, err := call(s, admin.ReadLog, *l)
	for _, p := range pieces {
		if p.Seq >= l.First || len(records) == 0 {
			records, l.First = append(records, admin.Record{}), p.Seq+1
		}
		last := &records[len(records)-1]
		last.Entry = append(last.Entry, p.Data...)
	}
	return records, err
}

func recordLines(records []admin.Record) (lines []byte, _ error) {
	for _, record := range records {
		line, err := json.Marshal(record)
		if err != nil {
			return nil, err
		}
		lines = append(append(lines, line...), '\n')
	}
	return lines, nil
}
