package floodwatch

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/async"
)

const (
	// Past these bounds, what has been quiet is forgotten.
	maxTracks = 1 << 15
	maxPools  = 1 << 12
	// minAuthors keeps a publisher from making a subtype with a model of its own liking.
	minAuthors = 3
)

// A Detector finds the events of publishers that sweep the content space, or spread one text over it.
// It learns each type's honest traffic from what it is shown. It does no I/O, reads no
// clock, and is safe for concurrent use.
type Detector struct {
	windows  typeTable[window]
	unplaced *window
	declared cache[*event.Schema, model]
	tracks   cache[tallyKey, track]
	pools    cache[tallyKey, pool]
	anchors  cache[anchorKey, anchor]
	due      chan struct{}
	pending  atomic.Bool
	learning sync.Mutex
}

// A tallyKey names a publisher or a group, and where the model that judges it is from.
type tallyKey struct {
	name   string
	window *window
	schema *event.Schema
}

// NewDetector returns a Detector that has seen nothing.
func NewDetector() *Detector { return &Detector{unplaced: newWindow(), due: make(chan struct{}, 1)} }

// Seed makes the findings the same for the same traffic. Call it before any other method.
func (d *Detector) Seed(seed uint64) { d.windows.seed = &seed }

// Forget drops the model of a type, unless it was begun or loaded before since.
func (d *Detector) Forget(eventType string, since time.Time) {
	d.signal(d.windows.forget(eventType, since))
}

// Due gets a value when [Detector.Learn] has work to do, or a model has been dropped.
func (d *Detector) Due() <-chan struct{} { return d.due }

func (d *Detector) signal(due bool) {
	if due && !d.pending.Swap(true) {
		async.Wake(d.due)
	}
}

// Learn fits the models of the types that have had enough new traffic. Each takes some
// milliseconds, so call it beside [Detector.Judge] and not in its way.
func (d *Detector) Learn() {
	if !d.pending.Swap(false) {
		return
	}
	d.learning.Lock()
	defer d.learning.Unlock()
	for _, w := range d.windows.all() {
		w.learn()
	}
}
