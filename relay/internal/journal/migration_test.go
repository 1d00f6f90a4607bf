package journal_test

import (
	"bytes"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay/internal/journal"
	"github.com/weir-relay/weir/relay/internal/store"
)

const formatOne = "testdata/format-1"

// filesOf returns the contents of a folder's files by their paths.
func filesOf(t *testing.T, dir string) map[string][]byte {
	files := map[string][]byte{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = os.ReadFile(filepath.Join(dir, name))
		}
		return err
	}))
	return files
}

// records returns the members of all records, but for those that move with the time.
func (f fixture) records() map[string]string {
	s, err := store.Open(filepath.Join(f.home(), "store"), slog.New(slog.DiscardHandler))
	check(f.t, err)
	defer s.Close()
	all, err := s.All()
	check(f.t, err)
	values := map[string]string{}
	for _, r := range all {
		var members map[string]jsontext.Value
		_ = json.Unmarshal(r.Value, &members) // not every record is an object
		values[r.Key] = "there"
		for name, value := range members {
			if !slices.Contains([]string{"serial", "seq", "expiry", "stamp"}, name) {
				values[r.Key+" "+name] = string(value)
			}
		}
	}
	return values
}

// The first start and the first event change these files in this order. A kill can come before,
// within and after the change of each.
func TestAMigrationThatIsKilledLosesNothing(t *testing.T) {
	testbed.Long(t)
	const streams = "store/jetstream/$G/streams/"
	log := "weir-log-" + journal.LogName("order")
	events := streams + log + "/msgs/1.blk"
	steps := []string{
		"store/format", "store/weir-records.keys.mark", "store.made",
		streams + "weir-records/msgs/1.blk", "store/weir-records.mark", streams + "weir-audit/msgs/1.blk",
		streams + log + "/meta.inf", streams + log + "/meta.sum",
		streams + log + "-chains/meta.inf", streams + log + "-chains/meta.sum", streams + log + "-chains/msgs/1.blk",
		events, "store/" + log + ".mark",
	}
	var (
		before  = filesOf(t, formatOne+"/home")
		after   map[string][]byte
		records map[string]string
	)
	inFixture(t, copyOf(t, formatOne), func(f fixture) { records = f.records() })
	inFixture(t, copyOf(t, formatOne), func(f fixture) {
		time.Sleep(time.Hour)
		f.visit(retaining, func(c *client.Client) {
			f.publish(c, 50, 51)
			synctest.Wait()
			after = filesOf(t, f.home())
		})
	})
	for name, data := range after {
		if !bytes.Equal(data, before[name]) && strings.HasPrefix(name, "store") && !slices.Contains(steps, name) {
			t.Errorf("the migration changes %s, which is no step here", name)
		}
	}
	steps = slices.DeleteFunc(steps, func(name string) bool { return bytes.Equal(before[name], after[name]) })

	for state := range 2 * len(steps) {
		done, torn := steps[:(state+1)/2], state%2 == 0
		if torn && path.Ext(steps[state/2]) == ".mark" { // which is one small write
			continue
		}
		t.Log(steps[state/2], "is torn:", torn)
		dir := copyOf(t, formatOne)
		write := func(name string, data []byte) {
			check(t, os.MkdirAll(filepath.Join(dir, "home", path.Dir(name)), 0o700))
			check(t, os.WriteFile(filepath.Join(dir, "home", name), data, 0o600))
		}
		for _, name := range done {
			write(name, after[name])
		}
		if torn {
			write(tear(steps[state/2], before[steps[state/2]], after[steps[state/2]]))
		}
		inFixture(t, dir, func(f fixture) {
			time.Sleep(time.Hour + time.Minute)
			if slices.Contains(done, events) {
				f.expectWhole(50)
			} else {
				f.expectWhole()
			}
			kept := f.records()
			for key, value := range records {
				if kept[key] != value {
					t.Errorf("the record %s was %.80q, and is %.80q", key, value, kept[key])
				}
			}
		})
	}
}

// tear returns what a kill leaves of a file's change. Blocks grow, and the others are written beside their place.
func tear(name string, before, after []byte) (string, []byte) {
	if path.Ext(name) == ".blk" {
		return name, after[:(len(before)+len(after))/2]
	}
	return name + ".tmp", after[:len(after)/2]
}
