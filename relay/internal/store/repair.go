package store

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/weir-relay/weir/internal/safefile"
)

const (
	asideFolder = "set-aside"
	// suspectAge is how far past its retention a block must be for the clock to be doubted.
	suspectAge = 30 * 24 * time.Hour
)

// A repairer makes streams fit for NATS to load, and destroys nothing.
type repairer struct {
	dir string
	log *slog.Logger
}

// repair is for a stream of a store that [inspect] has passed.
func (r repairer) repair(f *streamFolder, now time.Time) error {
	if f.settings == nil && f.isEmpty() {
		return os.RemoveAll(f.path) // a crash came while it was being made or removed
	}
	if f.settings == nil {
		if err := r.replaceSettings(f); err != nil {
			return err
		}
	}
	if err := r.keepOverdue(f, now); err != nil {
		return err
	}
	if slices.ContainsFunc(f.blocks, func(b *block) bool { return !b.checked }) {
		if err := r.mendAll(f); err != nil || f.writeIndex() == nil {
			return err
		}
		// With no index, NATS loads every block.
		return errors.Join(f.removeIndex(), f.checkAll(nil), r.mendAll(f))
	}
	if slices.ContainsFunc(f.blocks, func(b *block) bool { return len(b.damage) > 0 }) {
		if err := f.removeIndex(); err != nil {
			return err
		}
	}
	return r.mendAll(f)
}

// mendAll also makes durable what a killed process wrote, whose resend is acknowledged as stored.
func (r repairer) mendAll(f *streamFolder) error {
	for _, b := range f.blocks {
		if len(b.damage) == 0 && !b.newest {
			continue
		}
		if err := r.mend(b); err != nil {
			return err
		}
	}
	return nil
}

// mend takes the damage out of a block that NATS has not loaded, and syncs it.
func (r repairer) mend(b *block) error {
	f, err := os.OpenFile(b.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	for _, bad := range b.damage {
		if err := r.cut(b, f, bad); err != nil {
			return err
		}
	}
	b.damage = nil
	return f.Sync()
}

// cut sets a stretch aside before it changes it. If the disk has no room for a copy, it sets aside
// a link to the whole block, whose name has the few bytes that change.
func (r repairer) cut(b *block, f *os.File, bad stretch) error {
	data := make([]byte, bad.to-bad.from)
	if _, err := f.ReadAt(data, int64(bad.from)); err != nil {
		return err
	}
	kept := r.asidePath(b.stream, fmt.Sprintf("%d.blk.at-%d", b.number, bad.from))
	copied := safefile.WriteNew(kept, data) == nil
	if !copied {
		changed := data
		if len(data) > minMessage {
			changed = slices.Concat(data[:messageHeader], data[len(data)-messageSum:])
		}
		kept += fmt.Sprintf(".was-%x", changed)
		if err := keepLink(b.path, kept); err != nil {
			return err
		}
	}
	r.log.Warn("set aside what a crash cut short or the disk damaged; subscribers are told of any gap", "bytes", len(data), "from", b.path, "to", kept)
	if int64(bad.to) == b.size && (copied || len(data) < minMessage) {
		b.size = int64(bad.from)
		return f.Truncate(b.size)
	}
	return b.cover(f, bad, data)
}

// replaceSettings gives a log no limits, until its policy does. NATS would pass over it otherwise.
func (r repairer) replaceSettings(f *streamFolder) error {
	path := filepath.Join(f.path, settingsFile)
	if err := keepLink(path, r.asidePath(f.name, settingsFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	r.log.Warn("a log's settings were missing or damaged, and are made anew; its events are kept", "file", path)
	return f.writeSettings()
}

// keepOverdue keeps the blocks that NATS is about to remove for their age, if the clock may be wrong.
func (r repairer) keepOverdue(f *streamFolder, now time.Time) error {
	var overdue []*block
	for _, b := range f.blocks {
		if age := f.settings.MaxAge; age > 0 && b.last.seq > 0 && now.Sub(time.Unix(0, b.last.time))-suspectAge >= age {
			overdue = append(overdue, b)
		}
	}
	if len(overdue) == 0 {
		return nil
	}
	// The events cannot be verified without their chains, which are removed after them.
	chains := streamFolder{name: f.name + ChainsSuffix, path: f.path + ChainsSuffix}
	if err := chains.listBlocks(); err != nil {
		return err
	}
	overdue = append(overdue, chains.blocks...)
	for _, b := range overdue {
		if err := keepLink(b.path, r.asidePath(b.stream, filepath.Base(b.path))); err != nil {
			return err
		}
	}
	r.log.Warn("set aside events that are over 30 days past their retention, in case this machine's clock is wrong; if it is right, delete them",
		"log", f.name, "files", len(overdue), "in", filepath.Join(r.dir, asideFolder))
	return nil
}

func (r repairer) asidePath(stream, what string) string {
	return filepath.Join(r.dir, asideFolder, fmt.Sprint(time.Now().UTC().Format("20060102T150405.000000000"), ".", stream, ".", what))
}

// keepLink gives a file a second name, which takes no room and outlasts its removal by NATS.
func keepLink(path, name string) error {
	if err := safefile.MkdirAll(filepath.Dir(name)); err != nil {
		return err
	}
	if os.Link(path, name) == nil {
		safefile.SyncDir(filepath.Dir(name))
		return nil
	}
	data, err := os.ReadFile(path) // not every file system has links
	if err != nil {
		return err
	}
	return safefile.WriteNew(name, data)
}
