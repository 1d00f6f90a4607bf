package home

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/internal/safefile"
)

// A JobFolder holds jobs of one durable subscription that its cursor has passed, each in a file.
// Any process may use it while the subscription is read.
type JobFolder struct{ dir string }

// A SavedJob is an event, or a match of a pattern, that a command failed on.
type SavedJob struct {
	Events   []jsontext.Value `json:"events"`
	Match    bool             `json:"match,omitzero"`
	Attempts int              `json:"attempts"`
	Reason   string           `json:"reason"`
	Time     time.Time        `json:"time"`
}

// JobFolders returns the jobs of a durable name that are set aside, and those that are to be retried.
func (h *Home) JobFolders(name string) (dead, retry JobFolder) {
	path := filepath.Join(h.Dir(), cursorDir, name)
	return JobFolder{path + ".dead"}, JobFolder{path + ".retry"}
}

// HasCursor reports whether a durable name has been used in this home.
func (h *Home) HasCursor(name string) bool {
	return exists(filepath.Join(h.Dir(), cursorDir, name+".json"))
}

func (f JobFolder) path(key string) string { return filepath.Join(f.dir, key+".json") }

// Keys lists the jobs, in order.
func (f JobFolder) Keys() (keys []string, _ error) {
	entries, err := os.ReadDir(f.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if key, ok := strings.CutSuffix(entry.Name(), ".json"); ok && !safefile.IsTemporary(entry.Name()) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys, err
}

// Read returns a job, or an error that wraps [fs.ErrNotExist].
func (f JobFolder) Read(key string) (job SavedJob, _ error) {
	text, err := os.ReadFile(f.path(key))
	if err == nil && (json.Unmarshal(text, &job) != nil || len(job.Events) == 0) {
		err = fmt.Errorf("%s is damaged; restore it from a backup, or delete it", f.path(key))
	}
	return job, err
}

// Write returns once the job is on disk, in place of any other with that key.
func (f JobFolder) Write(key string, job SavedJob) error {
	text, err := json.Marshal(&job, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	if err := safefile.MkdirAll(f.dir); err != nil {
		return cannotWrite(f.dir, err)
	}
	return writeFile(f.path(key), append(text, '\n'))
}

// Move puts jobs in another folder. After a crash each is in one or the other.
func (f JobFolder) Move(to JobFolder, keys ...string) error {
	if err := safefile.MkdirAll(to.dir); err != nil {
		return cannotWrite(to.dir, err)
	}
	defer safefile.SyncDir(to.dir)
	return f.each(keys, func(key string) error { return os.Rename(f.path(key), to.path(key)) })
}

// Remove deletes jobs.
func (f JobFolder) Remove(keys ...string) error {
	return f.each(keys, func(key string) error { return os.Remove(f.path(key)) })
}

// each passes over the jobs that another process has taken meanwhile.
func (f JobFolder) each(keys []string, change func(key string) error) error {
	defer safefile.SyncDir(f.dir)
	for _, key := range keys {
		if err := change(key); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return cannotWrite(f.dir, err)
		}
	}
	return nil
}
