// Package models fits floodwatch's models off the packet path, and keeps them in the relay's store.
//
// It is part of weir's implementation, and its API may change in any release.
package models

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/weir-relay/weir/floodwatch"
	"github.com/weir-relay/weir/internal/async"
	"github.com/weir-relay/weir/internal/records"
)

// learnRest is how long fitting rests for each unit of time that it works.
const learnRest = 19

// A Keeper looks after the models of one detector.
type Keeper struct {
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

// Load gives the detector its stored models. It only warns of a model that it cannot use,
// since traffic will teach it again.
func Load(now time.Time, db *records.DB, detector *floodwatch.Detector, log *slog.Logger) *Keeper {
	k := &Keeper{detector: detector, table: records.NewTable[modelRecord](db, "model."), log: log, stored: map[string]bool{}}
	db.LoadOrSkip("floodwatch has to learn a type anew", k.table.Reader(func(_ string, saved *modelRecord) (bool, error) {
		k.stored[saved.Type] = true
		if err := detector.Load(now, saved.Type, saved.Data); err != nil {
			return false, fmt.Errorf("the model of %s: %w", saved.Type, err)
		}
		return false, nil
	}))
	return k
}

// Run fits and stores models as they fall due, until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.detector.Due():
		}
		began := time.Now()
		k.detector.Learn()
		worked := time.Since(began)
		k.save(false)
		async.Sleep(ctx, learnRest*worked)
	}
}

// Flush stores all that has been learned. Call it after Run has returned.
func (k *Keeper) Flush() { k.save(true) }

func (k *Keeper) save(final bool) {
	// What the detector has dropped goes first, so that the store has no more than it does.
	types := k.detector.Types()
	for name := range k.stored {
		if _, kept := slices.BinarySearch(types, name); !kept && k.succeeded(k.table.Delete(modelName(name))) {
			delete(k.stored, name)
		}
	}
	for name, data := range k.detector.Unsaved(time.Now(), final) {
		if k.succeeded(k.table.Put(modelName(name), modelRecord{name, data})) {
			k.stored[name] = true
		}
	}
}

func (k *Keeper) succeeded(err error) bool {
	if err != nil {
		k.log.Warn("floodwatch cannot store its models; check the free disk space", "error", err)
	}
	return err == nil
}
