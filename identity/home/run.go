package home

import (
	"context"
	"os"
	"time"

	"github.com/gofrs/flock"
	"github.com/pelletier/go-toml/v2"

	"github.com/weir-relay/weir/internal/safefile"
	"github.com/weir-relay/weir/internal/textfile"
)

const (
	runFile = "run.toml"
	runLock = ".run.lock"
)

// A Run is what a home's relay tells the other commands of that home. It has a
// file of its own so that the hand-edited settings are never rewritten.
type Run struct {
	Address string `toml:"address"`                    // where this machine dials it
	Public  string `toml:"public,omitempty"`           // where others do
	Cluster bool   `toml:"cluster,omitempty"`          // its store is on NATS
	Policy  string `toml:"policy,omitempty,multiline"` // in force, or last so
}

// RecordRun replaces the record of the home's relay.
func (h *Home) RecordRun(run Run) error {
	text, err := toml.Marshal(run)
	if err != nil {
		return err
	}
	return writeFile(h.path(runFile), text)
}

// MarkRunning makes [Home.Running] true until release is called or the process dies. Of the
// processes of a cluster that share one folder, only the first counts.
func (h *Home) MarkRunning() (release func(), _ error) {
	lock, err := safefile.NewLock(h.path(runLock))
	if err != nil {
		return nil, cannotWrite(lock.Path(), err)
	}
	// Running holds the lock for a moment.
	ctx, cancel := context.WithTimeout(context.Background(), time.Second/4)
	defer cancel()
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil && ctx.Err() == nil {
		return nil, cannotWrite(lock.Path(), err)
	}
	return func() { lock.Close() }, nil
}

// Running reports whether the home's relay runs on this machine.
func (h *Home) Running() bool {
	lock := flock.New(h.path(runLock), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// LastRun returns the record, which is zero if no relay has run or it is unreadable.
func (h *Home) LastRun() (run Run) {
	text, err := textfile.ReadFile(h.path(runFile), maxSettings)
	if err != nil || toml.Unmarshal([]byte(text), &run) != nil || CheckAddress(run.Address) != nil {
		return Run{}
	}
	return run
}
