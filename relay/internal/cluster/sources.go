package cluster

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/relay/internal/admission"
)

const (
	// maxSearches bounds those of other processes that wait here.
	maxSearches   = 8
	searchTimeout = 3 * time.Second
)

// A search for sources goes to every process, since without links none has the others' advertisements.
type search struct {
	admin.SourceQuery
	Chain string `json:"chain"` // the caller's
	Ref   string `json:"ref"`
}

type found struct {
	admin.Sources
	Ref string `json:"ref"`
}

// Sources answers from the advertisements that any process holds.
func (l *Listener) Sources(c admin.Caller, q admin.SourceQuery) ([]admin.Sources, *wire.Refusal) {
	own, r := admission.NewSourceSearch(c.Credential, q)
	if r != nil {
		return nil, r
	}
	p := l.process
	others := len(p.members.Load().others)
	answers := make(chan admin.Sources, others)
	if others > 0 {
		ref := rand.Text()
		p.searches.Store(ref, answers)
		defer p.searches.Delete(ref)
		p.sender.send(&message{Search: &search{q, c.Credential.String(), ref}}, nil)
	}
	sources, timeout := l.node.Sources(own), time.After(searchTimeout)
	for range others {
		select {
		case more := <-answers:
			sources.Merge(more)
		case <-timeout:
			return nil, wire.Defer(wire.Unavailable, time.Second, "one of the relay's processes does not say who advertises there; try again")
		}
	}
	return []admin.Sources{sources}, nil
}

// takeSearch leaves the work to another goroutine, so that events do not wait for it.
func (l *Listener) takeSearch(s *search) {
	select {
	case l.searches <- s:
	default: // its caller is told to try again
	}
}

func (l *Listener) answerSearches(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case s := <-l.searches:
			l.answerSearch(s)
		}
	}
}

func (l *Listener) answerSearch(s *search) {
	caller := l.setup.Authority.Verify(s.Chain)
	if caller == nil {
		return
	}
	if own, r := admission.NewSourceSearch(caller, s.SourceQuery); r == nil {
		l.process.sender.send(&message{Found: &found{l.node.Sources(own), s.Ref}}, nil)
	}
}

func (p *Process) takeFound(f *found) {
	waiting, _ := p.searches.Load(f.Ref)
	answers, _ := waiting.(chan admin.Sources) // nil if it is another process's search
	select {
	case answers <- f.Sources:
	default:
	}
}
