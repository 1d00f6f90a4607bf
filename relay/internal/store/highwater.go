package store

import (
	"encoding/binary"
	"os"
	"path/filepath"
)

const clockMark = "weir-clock"

// A highWater is a file with one number, by which a stream that has lost its end can tell. It is not
// synced, so it costs little and outlasts a crash of the process, if not one of the machine.
type highWater string

// highWaterOf returns "", which keeps nothing, until an outside cluster has been joined.
func (s *Store) highWaterOf(stream string) highWater {
	if s.marks != "" {
		return highWater(s.marks + stream + ".mark")
	} else if s.dir == "" {
		return ""
	}
	return highWaterIn(s.dir, stream)
}

// recordKeys names the mark with the count of the records' keys.
const recordKeys = recordStream + ".keys"

func highWaterIn(dir, name string) highWater { return highWater(filepath.Join(dir, name+".mark")) }

// set does its best, since an earlier number does no harm.
func (m highWater) set(n uint64) {
	if f, err := os.OpenFile(string(m), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_, _ = f.Write(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, n), ^n))
		f.Close()
	}
}

// get returns 0 for a mark that is missing or damaged.
func (m highWater) get() uint64 {
	b, _ := os.ReadFile(string(m))
	if len(b) != 16 || binary.BigEndian.Uint64(b) != ^binary.BigEndian.Uint64(b[8:]) {
		return 0
	}
	return binary.BigEndian.Uint64(b)
}

func (m highWater) sync() {
	if f, err := os.OpenFile(string(m), os.O_WRONLY, 0); err == nil {
		_ = f.Sync()
		f.Close()
	}
}

// SetClock keeps a time in the home, without waiting for the disk.
func (s *Store) SetClock(stamp int64) { s.highWaterOf(clockMark).set(uint64(stamp)) }

// Clock returns the time of the last [Store.SetClock], or of an earlier one, or 0.
func (s *Store) Clock() int64 { return int64(s.highWaterOf(clockMark).get()) }
