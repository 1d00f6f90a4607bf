package conn_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-relay/weir/relay/internal/conn"
)

// A slowClient takes a second for each lookup, and leaves its set when it is ended.
type slowClient struct {
	set             *conn.Clients
	trusts, lookups int
}

func (c *slowClient) End(error)   { c.set.Remove(c) }
func (c *slowClient) CheckTrust() { c.trusts++ }

func (c *slowClient) CheckListing(context.Context) {
	time.Sleep(time.Second)
	c.lookups++
}

func TestClientsAreCheckedSixtyFourAtATimeAndMayLeaveMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var set conn.Clients
		arrived, clients := set.Watch(), make([]slowClient, 129)
		for i := range clients {
			clients[i].set = &set
			set.Add(&clients[i])
		}
		<-arrived
		began := time.Now()
		set.CheckTrust()
		set.CheckListings(t.Context())
		set.End(conn.ErrShutdown)
		for _, c := range clients {
			if c.trusts != 1 || c.lookups != 1 {
				t.Fatalf("a client had %d checks of trust and %d lookups", c.trusts, c.lookups)
			}
		}
		if time.Since(began) != 3*time.Second || set.Len() != 0 {
			t.Errorf("took %v, and %d clients are left", time.Since(began), set.Len())
		}
	})
}
