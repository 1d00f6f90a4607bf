package balancer

import (
	"bytes"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const (
	balancerAddr = "10.0.0.1:4000"
	line         = "PROXY TCP4 192.0.2.7 10.0.0.2 5000 8883\r\n"
	signature    = "\r\n\r\n\x00\r\nQUIT\n"
	addresses    = "\xc0\x00\x02\x07\x0a\x00\x00\x02\x13\x88\x22\xb3"
	local        = signature + "\x20\x00\x00\x00"
)

// A port is a listener of pipes, behind [Listen].
type port struct {
	arriving, accepted chan net.Conn
	closed             chan struct{}
	log                bytes.Buffer
}

type pipe struct {
	net.Conn
	remote net.Addr
}

func (p pipe) RemoteAddr() net.Addr { return p.remote }

func (p *port) Addr() net.Addr { return new(net.TCPAddr) }
func (p *port) Close() error   { close(p.closed); return nil }

func (p *port) Accept() (net.Conn, error) {
	select {
	case c := <-p.arriving:
		return c, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func open(t *testing.T, passDirect bool) *port {
	p := &port{arriving: make(chan net.Conn), accepted: make(chan net.Conn, 1), closed: make(chan struct{})}
	ln := Listen(p, Setup{From: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/24")}, PassDirect: passDirect, Log: slog.New(slog.NewTextHandler(&p.log, nil))})
	t.Cleanup(func() { ln.Close() })
	go func() {
		for c, err := ln.Accept(); err == nil; c, err = ln.Accept() {
			p.accepted <- c
		}
	}()
	return p
}

func (p *port) dial(from string) net.Conn {
	near, far := net.Pipe()
	p.arriving <- pipe{far, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(from))}
	return near
}

// send returns the address and the bytes of the connection that is accepted, or "".
func (p *port) send(from string, pieces ...string) string {
	near := p.dial(from)
	go func() {
		defer near.Close()
		for _, piece := range pieces {
			_, _ = io.WriteString(near, piece) // the listener may have refused it
		}
		time.Sleep(time.Millisecond) // unlike a socket, a closed pipe takes no deadline
	}()
	time.Sleep(2 * time.Millisecond)
	if len(p.accepted) == 0 {
		return ""
	}
	c := <-p.accepted
	rest, _ := io.ReadAll(c)
	if IsDirect(c) {
		return "direct " + string(rest)
	}
	return c.RemoteAddr().String() + " " + string(rest)
}

func TestOnlyABalancersHeaderGivesTheAddress(t *testing.T) {
	for name, c := range map[string]struct {
		from          string
		pieces        []string
		want          string
		direct, noisy bool
	}{
		"version 1":          {pieces: []string{line + "hi"}, want: "192.0.2.7:5000 hi"},
		"in pieces":          {pieces: strings.Split(line+"hi", ""), want: "192.0.2.7:5000 hi"},
		"IPv6":               {pieces: []string{"PROXY TCP6 2001:db8::7 ::1 1 2\r\n", "hi"}, want: "[2001:db8::7]:1 hi"},
		"version 2":          {pieces: []string{signature + "\x21\x11\x00\x0c" + addresses + "hi"}, want: "192.0.2.7:5000 hi"},
		"a long TLV":         {pieces: []string{signature + "\x21\x11\x04\x0f" + addresses + "\x04\x04\x00" + strings.Repeat("x", 1024) + "hi"}, want: "192.0.2.7:5000 hi"},
		"a second header":    {pieces: []string{line + line}, want: "192.0.2.7:5000 " + line},
		"a mapped balancer":  {from: "[::ffff:10.0.0.1]:1", pieces: []string{line}, want: "192.0.2.7:5000 "},
		"from a stranger":    {from: "10.0.1.1:1", pieces: []string{line}, want: "10.0.1.1:1 " + line},
		"no header":          {pieces: []string{"hi"}, noisy: true},
		"no header, passed":  {pieces: []string{"hi"}, direct: true, want: "direct hi"},
		"a bad address":      {pieces: []string{"PROXY TCP4 a b 1 2\r\nhi"}, direct: true, noisy: true},
		"an endless line":    {pieces: []string{"PROXY " + strings.Repeat("x", 500)}, noisy: true},
		"too long":           {pieces: []string{signature + "\x21\x11\xff\xff" + strings.Repeat("x", 0xffff)}, noisy: true},
		"a bare check":       {},
		"a LOCAL check":      {pieces: []string{local}},
		"a version 1 check":  {pieces: []string{"PROXY TCP4 10.0.0.1 10.0.0.2 1 2\r\n"}},
		"a check that talks": {pieces: []string{local, "hi"}, want: balancerAddr + " hi"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				if c.from == "" {
					c.from = balancerAddr
				}
				p := open(t, c.direct)
				if got := p.send(c.from, c.pieces...); got != c.want || (p.log.Len() > 0) != c.noisy {
					t.Errorf("got %q, want %q; the log has %q", got, c.want, &p.log)
				}
			})
		})
	}
}

func TestSlowHeadersAreBoundedAndHoldUpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, began := open(t, false), time.Now()
		var slow []net.Conn
		for range places {
			slow = append(slow, p.dial(balancerAddr))
		}
		if got := p.send(balancerAddr, line); got != "192.0.2.7:5000 " {
			t.Errorf("beside slow headers, got %q", got)
		}
		for n, want := range []time.Duration{0, headerTimeout} {
			if _, _ = io.ReadAll(slow[n]); time.Since(began).Round(time.Second) != want {
				t.Errorf("connection %d ended after %v, want %v", n, time.Since(began), want)
			}
		}
		p.dial(balancerAddr) // Close has to end it
	})
}
