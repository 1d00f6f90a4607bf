package relay

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/internal/chore"
	"github.com/weir-relay/weir/relay/internal/authority"
	"github.com/weir-relay/weir/relay/internal/store"
)

const (
	modelKind = "model."
	// learnRest is how long fitting rests for each unit of time that it works.
	learnRest = 19
)

// models fits floodwatch's models off the packet path, and keeps them in the store.
type models struct {
	detector *floodwatch.Detector
	store    authority.Store
	log      *slog.Logger
	stored   map[string]bool // types
}

type modelRecord struct {
	Type string `json:"type"`
	Data []byte `json:"data"`
}

// modelKey is a hash, since a type's name can be as long as a whole key.
func modelKey(eventType string) string {
	return fmt.Sprintf("%s%.16x", modelKind, sha256.Sum256([]byte(eventType)))
}

// load only warns of a model that it cannot use, since traffic will teach it again.
func (m *models) load(now time.Time, records []store.Record) {
	m.stored = map[string]bool{}
	for _, r := range records {
		if !strings.HasPrefix(r.Key, modelKind) {
			continue
		}
		var saved modelRecord
		err := json.Unmarshal(r.Value, &saved)
		if err == nil {
			m.stored[saved.Type] = true
			err = m.detector.Load(now, saved.Type, saved.Data)
		}
		if err != nil {
			m.log.Warn("floodwatch has to learn a type anew", "type", saved.Type, "error", err)
		}
	}
}

func (m *models) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.detector.Due():
		}
		began := time.Now()
		m.detector.Learn()
		worked := time.Since(began)
		m.save(false)
		chore.Sleep(ctx, learnRest*worked)
	}
}

func (m *models) save(final bool) {
	// What the detector has dropped goes first, so that the store has no more than it does.
	types := m.detector.Types()
	for name := range m.stored {
		if _, kept := slices.BinarySearch(types, name); !kept && m.succeeded(m.store.Delete(modelKey(name))) {
			delete(m.stored, name)
		}
	}
	for name, data := range m.detector.Unsaved(time.Now(), final) {
		text, err := json.Marshal(modelRecord{name, data})
		if m.succeeded(err) && m.succeeded(m.store.Put(modelKey(name), text)) {
			m.stored[name] = true
		}
	}
}

func (m *models) succeeded(err error) bool {
	if err != nil {
		m.log.Warn("floodwatch cannot store its models; check the free disk space", "error", err)
	}
	return err == nil
}
