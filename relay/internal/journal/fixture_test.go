package journal_test

import (
	"context"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"filippo.io/age"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/policies"
	"github.com/weir-relay/weir/relay"
)

var newFixture = flag.String("new-fixture", "", "make a fixture of this version in this `folder`; never replace an old one")

// A fixture is a home and the key that opens it. It is made and opened on synctest's clock,
// which always starts on the same day, so neither its credentials nor its events expire.
type fixture struct {
	t   *testing.T
	dir string
}

func (f fixture) home() string { return filepath.Join(f.dir, "home") }
func (f fixture) key() string  { return filepath.Join(f.dir, "test-age-identity.txt") }

// visit runs the home's relay, and connects to it as the home's operator.
func (f fixture) visit(policyText string, do func(*client.Client)) {
	policy, err := policies.Parse("fixture", []byte(policyText))
	check(f.t, err)
	r, err := relay.New(relay.Config{Home: f.home(), Policy: policy})
	check(f.t, err)
	network := testbed.Memory()
	ln := network.Listen(f.t)
	ctx, stop := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := r.Serve(ctx, ln); err != nil {
			f.t.Error(err)
		}
	})
	defer serving.Wait()
	defer stop()
	cfg := testbed.ConfigFor(network, nil, "")
	cfg.Home = f.home()
	c := testbed.Dial(f.t, cfg)
	defer c.Close()
	do(c)
}

func (f fixture) follow(c *client.Client, from client.From) reading {
	sub, err := c.Follow(testbed.Context(f.t), "order", "", from)
	check(f.t, err)
	return reading{sub, f.t, c}
}

func (f fixture) publish(c *client.Client, first, end int) {
	for _, e := range testbed.Count(first, end) {
		_, err := c.Send(testbed.Context(f.t), "order", e)
		check(f.t, err)
	}
	check(f.t, c.Flush(testbed.Context(f.t)))
}

func (f fixture) create() {
	key, err := age.GenerateX25519Identity()
	check(f.t, err)
	check(f.t, os.MkdirAll(f.dir, 0o700))
	check(f.t, os.WriteFile(f.key(), []byte("# For tests only. It opens nothing but the home beside it.\n"+key.String()+"\n"), 0o600))
	_, err = home.Init(f.home(), home.InitOptions{})
	check(f.t, err)
	f.visit(retaining, func(c *client.Client) {
		r := f.follow(c, client.From{Durable: "pager"})
		f.publish(c, 0, 4)
		f.publish(c, 4, 6)
		r.expect(0, 1).leave()
	})
}

func inFixture(t *testing.T, dir string, do func(fixture)) {
	t.Setenv("WEIR_AGE_IDENTITY", fixture{dir: dir}.key())
	synctest.Test(t, func(t *testing.T) {
		do(fixture{t, dir})
		time.Sleep(time.Hour) // for the timers that NATS leaves behind
	})
}

func TestFixturesOpen(t *testing.T) {
	if *newFixture != "" {
		inFixture(t, *newFixture, fixture.create)
	}
	kept, _ := filepath.Glob("testdata/format-*")
	if len(kept) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, original := range kept {
		inFixture(t, copyOf(t, original), func(f fixture) {
			time.Sleep(time.Hour)
			f.expectWhole()
		})
	}
}

func copyOf(t *testing.T, original string) string {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(original)))
	check(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Chmod(path, 0o700) // git keeps no owner-only modes
	}))
	return dir
}

// expectWhole publishes one more event, and reads all from the start and from the fixture's cursor.
// Between the fixture's events and that one it expects any others given.
func (f fixture) expectWhole(others ...int) {
	f.visit("", func(c *client.Client) { // with no policy, the log's limits say what is retained
		f.publish(c, 6, 7)
		all := slices.Concat([]int{0, 1, 2, 3, 4, 5}, others, []int{6})
		check(f.t, f.follow(c, client.From{Since: 2 * time.Hour}).expect(all...).Close())
		f.follow(c, client.From{Durable: "pager"}).expect(all[2:]...).leave()
	})
}
