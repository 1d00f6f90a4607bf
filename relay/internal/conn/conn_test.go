package conn_test

import (
	"bytes"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/conn"
	"github.com/weir-relay/weir/relay/internal/outbox"
)

const timeout = time.Minute

var (
	ping    = wire.AppendFrame(nil, wire.KindPing)
	publish = wire.AppendFrame(nil, wire.KindPublish, []byte("packet"))
)

// pair returns a connection after its handshake, and its peer. A write to either waits until it is read.
func pair(t *testing.T, quota *outbox.Quota) (*conn.Conn, *tls.Conn) {
	config, err := tb.NewOrganisation(t).Issue("relay").TLSConfig()
	tb.Check(t, err)
	near, far := net.Pipe()
	t.Cleanup(func() { near.Close(); far.Close() })
	quota.Set(1<<20, 8<<20)
	c, peer := conn.New(near, quota), tls.Client(far, config)
	c.StartTLS(config, tls.Server)
	c.SetTimeouts(timeout, timeout)
	var shaking sync.WaitGroup
	shaking.Go(func() { err = peer.Handshake() })
	tb.Check(t, c.TLS.Handshake())
	shaking.Wait()
	tb.Check(t, err)
	return c, peer
}

// background runs f until the end of the test, which waits for it.
func background(t *testing.T, f func()) {
	var running sync.WaitGroup
	running.Go(f)
	t.Cleanup(running.Wait)
}

func readFrame(c *conn.Conn) (wire.Kind, string, error) {
	kind, size, err := c.ReadHeader()
	if err != nil {
		return 0, "", err
	}
	body, err := c.ReadBody(size)
	if err != nil {
		return 0, "", err
	}
	defer body.Release()
	return kind, string(body.B), nil
}

func TestArrivedSeesOnlyAWholeFrameOfTheKind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, peer := pair(t, new(outbox.Quota))
		c.ReadAhead()
		background(t, func() { _, _ = peer.Write(bytes.Join([][]byte{publish, publish, ping, publish[:len(publish)-1]}, nil)) })
		for i, next := range []bool{true, false, false} {
			kind, body, err := readFrame(c)
			if err != nil || (kind == wire.KindPublish) != (body == "packet") || c.Arrived(wire.KindPublish) != next {
				t.Fatalf("frame %d is %d %q (error %v), and Arrived is not %v", i, kind, body, err, next)
			}
		}
	})
}

func TestDrippingBytesGainsAPeerNoTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, peer := pair(t, new(outbox.Quota))
		background(t, func() {
			for _, b := range publish {
				_, _ = peer.Write([]byte{b})
				time.Sleep(timeout / 8)
			}
		})
		began := time.Now()
		if _, _, err := readFrame(c); !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(began) < timeout || time.Since(began) > timeout*9/8 {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
		c.Close(nil)
	})
}

func TestEndWakesTheReaderAndKeepsTheFirstCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := pair(t, new(outbox.Quota))
		first, began := errors.New("revoked"), time.Now()
		background(t, func() {
			synctest.Wait()
			c.End(first)
			c.End(errors.New("listed"))
		})
		if _, _, err := readFrame(c); err == nil || c.Pause(time.Hour) || time.Since(began) != 0 {
			t.Fatalf("got %v after %v", err, time.Since(began))
		}
		if _, _, err := readFrame(c); !errors.Is(err, first) {
			t.Errorf("a later read got %v", err)
		}
	})
}

func TestAPeerThatDoesNotReadIsCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var quota outbox.Quota
		c, _ := pair(t, &quota)
		for range 10 {
			c.Out.Queue(wire.AppendFrame(nil, wire.KindPing, make([]byte, 40<<10)), nil)
		}
		<-c.Done()
		c.Close(nil)
		if !errors.Is(c.Cause(), os.ErrDeadlineExceeded) || quota.Used() != 0 {
			t.Errorf("ended with %v, and %d bytes are still queued", c.Cause(), quota.Used())
		}
	})
}

func TestCloseSaysWhyAndDrainsOnlyAtAShutdown(t *testing.T) {
	const queued = 10
	for why, drains := range map[*wire.Refusal]bool{conn.ErrShutdown: true, wire.Refuse(wire.Malformed, "a bad frame"): false} {
		synctest.Test(t, func(t *testing.T) {
			c, peer := pair(t, new(outbox.Quota))
			for range queued {
				c.Out.Queue(wire.AppendFrame(nil, wire.KindPing, make([]byte, 40<<10)), nil)
			}
			c.End(why)
			background(t, func() { c.Close(why) })
			synctest.Wait()
			if _, err := peer.Write(publish); err != nil {
				t.Errorf("what the peer still sends is not taken: %v", err)
			}
			for frames := 0; ; frames++ {
				kind, body, err := wire.ReadFrame(peer, wire.MaxBody)
				tb.Check(t, err)
				if kind != wire.KindClose {
					continue
				}
				if got, _ := errors.AsType[*wire.Refusal](wire.ParseClose(body)); got.Message != why.Message || (frames == queued) != drains {
					t.Errorf("got %d frames and then %v", frames, got)
				}
				return
			}
		})
	}
}

func TestCloseDoesNotWaitLongForAPeerThatIsGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := pair(t, new(outbox.Quota))
		began := time.Now()
		c.End(conn.ErrShutdown)
		c.Close(conn.ErrShutdown)
		if took := time.Since(began); took != conn.DrainTimeout {
			t.Errorf("closing took %v", took)
		}
	})
}
