package store_test

import (
	"bytes"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/weir-relay/weir/identity/home"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
	"github.com/weir-relay/weir/relay/internal/store"
)

func TestHomeKnowsThatItsStoreIsGone(t *testing.T) {
	b := tb.StartAtHome(t, tb.Memory(), "", relay.New)
	b.Stop()
	h, err := home.Open(b.Home, home.Lock{})
	tb.Check(t, err)
	start := func() (lostAt int64, told bool) {
		var log bytes.Buffer
		s, err := store.OpenHome(h, store.Servers{}, slog.New(slog.NewTextHandler(&log, nil)))
		tb.Check(t, err)
		lostAt, err = s.Restored()
		tb.Check(t, err)
		tb.Check(t, s.Close())
		return lostAt, strings.Contains(log.String(), "store is gone")
	}
	if lostAt, told := start(); lostAt != 0 || told {
		t.Errorf("a first start counts as a loss at %d", lostAt)
	}
	tb.Check(t, os.RemoveAll(h.StoreDir()))
	lostAt, told := start()
	if again, toldAgain := start(); lostAt == 0 || !told || again != lostAt || toldAgain {
		t.Errorf("the loss is at %d (logged: %v), and then at %d (logged: %v)", lostAt, told, again, toldAgain)
	}
}
