package blacklist

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"

	"github.com/weir-relay/weir/blacklist/internal/dnstext"
)

const (
	// maxTTL bounds how long a delisting or a new listing can go unnoticed.
	maxTTL = time.Hour
	// maxAliases bounds both the CNAMEs followed in a reply and the replies.
	maxAliases = 8
)

var errSilent = errors.New("the server did not answer in time")

// A resolver sends queries to the first of its servers that answers.
type resolver struct {
	servers   []string
	preferred atomic.Int32 // the index of the last server that answered
}

// findServers returns the addresses behind a zone's Server setting.
func findServers(server, resolvConf string) ([]string, error) {
	if server != "" {
		return []string{dnstext.WithPort(server)}, nil
	}
	system, err := dns.ClientConfigFromFile(resolvConf)
	if err != nil {
		return nil, fmt.Errorf("cannot find the system resolver: %w; give the zone a server", err)
	}
	if len(system.Servers) == 0 {
		return nil, fmt.Errorf("%s names no server; give the zone one", resolvConf)
	}
	for i, host := range system.Servers {
		system.Servers[i] = net.JoinHostPort(host, system.Port)
	}
	return system.Servers, nil
}

// A resolution is what a server says of one name and type.
type resolution struct {
	records []dns.RR      // none if it says that there are none
	ttl     time.Duration // how long that may be kept
	byRelay bool          // there are none, says a relay's zone
}

func (r *resolver) resolve(ctx context.Context, name string, qtype uint16, timeout time.Duration) (resolution, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	ttl := maxTTL
	for range maxAliases {
		reply, err := r.query(ctx, name, qtype, timeout)
		if err != nil {
			return resolution{}, err
		}
		asked := name
		for range maxAliases {
			aliases := recordsAt(reply, name, dns.TypeCNAME)
			if len(aliases) == 0 {
				break
			}
			name, ttl = aliases[0].(*dns.CNAME).Target, shortest(ttl, aliases)
			if _, ok := dns.IsDomainName(name); !ok {
				return resolution{}, errors.New("the server sent a malformed CNAME")
			}
		}
		if len(recordsAt(reply, name, dns.TypeCNAME)) > 0 {
			break
		}
		if records := recordsAt(reply, name, qtype); len(records) > 0 && reply.Rcode == dns.RcodeSuccess {
			return resolution{records: records, ttl: shortest(ttl, records)}, nil
		}
		// RFC 2308: a denial lasts as its SOA says, and without one is not kept.
		for _, rr := range reply.Ns {
			if soa, ok := rr.(*dns.SOA); ok {
				return resolution{ttl: min(ttl, seconds(soa.Hdr.Ttl), seconds(soa.Minttl)), byRelay: dnstext.IsRelaySOA(soa)}, nil
			}
		}
		switch {
		case reply.Rcode == dns.RcodeNameError:
			return resolution{}, nil
		case name != asked:
			continue // the server left the alias for us to follow
		case len(reply.Ns) > 0 && !reply.Authoritative:
			return resolution{}, errors.New("the server only refers to other servers; name a resolver or the zone's own server")
		}
		return resolution{}, nil
	}
	return resolution{}, errors.New("the answer is an endless chain of CNAMEs")
}

func recordsAt(reply *dns.Msg, name string, qtype uint16) []dns.RR {
	var records []dns.RR
	for _, rr := range reply.Answer {
		if h := rr.Header(); h.Rrtype == qtype && strings.EqualFold(h.Name, name) {
			records = append(records, rr)
		}
	}
	return records
}

func shortest(ttl time.Duration, records []dns.RR) time.Duration {
	for _, rr := range records {
		ttl = min(ttl, seconds(rr.Header().Ttl))
	}
	return ttl
}

func seconds(ttl uint32) time.Duration { return time.Duration(ttl) * time.Second }

// query returns a NOERROR or NXDOMAIN reply, giving each server an equal share
// of the timeout.
func (r *resolver) query(ctx context.Context, name string, qtype uint16, timeout time.Duration) (reply *dns.Msg, err error) {
	m := new(dns.Msg).SetQuestion(name, qtype)
	share := timeout / time.Duration(len(r.servers))
	first := int(r.preferred.Load())
	for n := range r.servers {
		i := (first + n) % len(r.servers)
		if reply, err = ask(ctx, r.servers[i], m, share); err == nil {
			r.preferred.Store(int32(i))
			break
		}
	}
	return reply, err
}

func ask(ctx context.Context, server string, m *dns.Msg, timeout time.Duration) (*dns.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	reply, err := exchange(ctx, &dns.Client{Net: "udp", Timeout: timeout / 3}, server, m)
	// A reply cut in mid-record comes with an error, and is worth retrying too.
	if reply != nil && reply.Truncated {
		reply, err = exchange(ctx, &dns.Client{Net: "tcp", Timeout: timeout}, server, m)
	}
	switch {
	case err != nil:
		return nil, err
	case reply.Rcode != dns.RcodeSuccess && reply.Rcode != dns.RcodeNameError:
		return nil, fmt.Errorf("the server answered %s", dns.RcodeToString[reply.Rcode])
	case reply.Truncated:
		return nil, errors.New("the server truncated its answer over TCP")
	case !reply.Response || len(reply.Question) != 1 || !strings.EqualFold(reply.Question[0].Name, m.Question[0].Name):
		return nil, errors.New("the server answered another question")
	}
	return reply, nil
}

// exchange repeats m at each of the client's timeouts until ctx ends. It keeps
// one socket, so that a slow answer to an earlier copy still counts.
func exchange(ctx context.Context, client *dns.Client, server string, m *dns.Msg) (*dns.Msg, error) {
	client.Dialer = new(net.Dialer) // bounded by ctx alone
	conn, err := client.DialContext(ctx, server)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	// The library obeys a context's deadline but not its cancellation.
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	deadline, _ := ctx.Deadline()
	for {
		reply, _, err := client.ExchangeWithConnContext(ctx, m, conn)
		switch {
		case err == nil:
			return reply, nil
		case !time.Now().Before(deadline):
			return nil, errSilent
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return reply, err
		}
	}
}
