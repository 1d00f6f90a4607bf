package relay

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/internal/chore"
	"github.com/weir-relay/weir/internal/records"
)

// learnRest is how long fitting rests for each unit of time that it works.
const learnRest = 19

// models fits floodwatch's models off the packet path, and keeps them in the store.
type models struct {
	detector *floodwatch.Detector
	table    records.Table[modelRecord]
	log      *slog.Logger
	stored   map[string]bool // types
}

type modelRecord struct {
	Type string `json:"type"`
	Data []byte `json:"data"`
}

// modelName is a hash, since a type's name can be as long as a whole key.
func modelName(eventType string) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(eventType)))
}

// loadModels only warns of a model that it cannot use, since traffic will teach it again.
func loadModels(now time.Time, db *records.DB, detector *floodwatch.Detector, log *slog.Logger) models {
	m := models{detector: detector, table: records.NewTable[modelRecord](db, "model."), log: log, stored: map[string]bool{}}
	db.LoadOrSkip("floodwatch has to learn a type anew", m.table.Reader(func(_ string, saved *modelRecord) (bool, error) {
		m.stored[saved.Type] = true
		if err := detector.Load(now, saved.Type, saved.Data); err != nil {
			return false, fmt.Errorf("the model of %s: %w", saved.Type, err)
		}
		return false, nil
	}))
	return m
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
		if _, kept := slices.BinarySearch(types, name); !kept && m.succeeded(m.table.Delete(modelName(name))) {
			delete(m.stored, name)
		}
	}
	for name, data := range m.detector.Unsaved(time.Now(), final) {
		if m.succeeded(m.table.Put(modelName(name), modelRecord{name, data})) {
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
