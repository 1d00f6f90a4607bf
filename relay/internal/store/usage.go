package store

import (
	"io/fs"
	"os"
	"strings"
)

// Usage is the bytes that an embedded store takes.
type Usage struct {
	Bytes int64
	Aside int64            // of Bytes, what could not be read and awaits the operator
	Logs  map[string]int64 // of Bytes, each log's, by its name
}

// DiskSpace returns the bytes of an embedded store's disk, or zeros if the system does not tell.
func (s *Store) DiskSpace() (free, total int64) { return diskSpace(s.dir) }

// Usage reports false for a store on a cluster. It passes over files that it cannot see.
func (s *Store) Usage() (u Usage, ok bool) {
	if s.embedded == nil {
		return u, false
	}
	u.Logs = map[string]int64{}
	_ = fs.WalkDir(os.DirFS(s.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				u.add(name, info.Size())
			}
		}
		return nil
	})
	return u, true
}

func (u *Usage) add(file string, size int64) {
	u.Bytes += size
	if rest, ok := strings.CutPrefix(file, streamsFolder+"/"+logPrefix); ok {
		name, _, _ := strings.Cut(rest, "/")
		u.Logs[name] += size
	} else if strings.HasPrefix(file, asideFolder+"/") {
		u.Aside += size
	}
}
