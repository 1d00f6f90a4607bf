package store

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-relay/weir/internal/async"
)

// This file tells the operator what an outside cluster does not promise.

const (
	// serversSubject is where an operator can import the system account's statistics of the
	// servers. Nothing that an ordinary account may ask says whether a server syncs.
	serversSubject = "weir.servers"
	surveyTime     = time.Second
	surveyEvery    = 30 * time.Second

	syncAlways, syncPeriodic, syncUnknown = "always", "periodic", "unknown"
)

// warn logs a warning that is new, and keeps it until another has the same topic. "" is none.
func (s *Store) warn(topic, text string) {
	if before, _ := s.Bus.warnings.Swap(topic, text); text != "" && before != text {
		s.Bus.log.Warn(text)
	}
}

// Warnings returns what is amiss with an outside cluster.
func (b *Bus) Warnings() (all []string) {
	for _, text := range b.warnings.Range {
		if text != "" {
			all = append(all, text.(string))
		}
	}
	slices.Sort(all)
	return all
}

// ServersBySync counts the servers that hold the store, by when they sync a write to disk.
// A relay without a store, or with an embedded one, has none.
func (s *Store) ServersBySync() map[string]float64 {
	counts := map[string]float64{syncAlways: 0, syncPeriodic: 0, syncUnknown: 0}
	if s == nil || s.Bus == nil {
		return counts
	}
	for _, when := range *s.Bus.servers.Load() {
		counts[when]++
	}
	return counts
}

// WatchServers keeps [Bus.Warnings] and [Store.ServersBySync] up to date, until ctx ends.
func (s *Store) WatchServers(ctx context.Context) {
	for async.Sleep(ctx, surveyEvery) {
		_ = s.survey() // whoever follows the records reports an outage
	}
}

func (s *Store) survey() error {
	streams, err := s.streams()
	if err != nil {
		return err
	}
	// A lone server names itself only in the description of one stream.
	if streams[recordStream], err = s.describe(recordStream); err != nil {
		return err
	}
	servers, lax := map[string]string{}, []string{}
	fewest, most := math.MaxInt, 0
	for name, info := range streams {
		fewest, most = min(fewest, info.Config.Replicas), max(most, info.Config.Replicas)
		for _, server := range holders(info) {
			servers[server] = syncUnknown
		}
		if info.Config.PersistMode == jetstream.AsyncPersistMode || info.Config.Storage != jetstream.FileStorage {
			lax = append(lax, name)
		}
	}
	s.Bus.askServers(servers)
	if len(lax) > 0 {
		for server := range servers {
			servers[server] = syncPeriodic
		}
	}
	s.Bus.servers.Store(&servers)
	s.warn("sync", describeSync(servers, lax))
	if fewest < most {
		s.warn("uneven", fmt.Sprintf("some streams on NATS have %d of %d copies; restart a process to even them out", fewest, most))
	} else {
		s.warn("uneven", "")
	}
	return nil
}

// holders returns the names of the servers that have a stream.
func holders(info *jetstream.StreamInfo) (names []string) {
	if info.Cluster == nil {
		return nil
	}
	if info.Cluster.Leader != "" {
		names = append(names, info.Cluster.Leader)
	}
	for _, peer := range info.Cluster.Replicas {
		names = append(names, peer.Name)
	}
	return names
}

// askServers fills in when each syncs, if it answers.
func (b *Bus) askServers(servers map[string]string) {
	answers, err := b.ask(serversSubject, nil)
	if err != nil {
		return
	}
	defer func() { _ = answers.Unsubscribe() }()
	for end := time.Now().Add(surveyTime); len(named(servers, syncUnknown)) > 0; {
		m, err := answers.NextMsg(time.Until(end))
		if err != nil {
			return
		}
		var answer struct {
			Server struct{ Name string }
			Statsz struct {
				JetStream struct{ Config *struct{ SyncAlways bool } }
			}
		}
		err = json.Unmarshal(m.Data, &answer, json.MatchCaseInsensitiveNames(true))
		switch name, config := answer.Server.Name, answer.Statsz.JetStream.Config; {
		case err != nil || config == nil || servers[name] == "":
		case config.SyncAlways:
			servers[name] = syncAlways
		default:
			servers[name] = syncPeriodic
		}
	}
}

func named(servers map[string]string, when string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(servers)), func(name string) bool { return servers[name] != when })
}

func describeSync(servers map[string]string, lax []string) string {
	const risk = "a power cut can lose acknowledged events and changes"
	periodic, unknown := named(servers, syncPeriodic), named(servers, syncUnknown)
	switch {
	case len(lax) > 0:
		return fmt.Sprintf("the stream %s was made with settings that never sync a write before its ack, so %s; back up, remove the streams weir-*, and restore", slices.Min(lax), risk)
	case len(periodic) > 0:
		return fmt.Sprintf("NATS does not sync each write to disk, so %s; set sync_interval: always on %s", risk, strings.Join(periodic, ", "))
	case len(unknown) > 0 && len(unknown) < len(servers):
		return fmt.Sprintf("cannot confirm that every NATS server syncs each write to disk; see why there is no answer from %s", strings.Join(unknown, ", "))
	case len(unknown) == len(servers):
		return fmt.Sprintf("cannot confirm that NATS syncs each write to disk; by default it syncs every two minutes, and %s; "+
			"set sync_interval: always on its servers, and import $SYS.REQ.SERVER.PING.STATSZ as %s, as docs/guides/cluster.md shows", risk, serversSubject)
	}
	return ""
}
