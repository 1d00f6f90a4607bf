package main

import (
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/filter"
	"github.com/weir-relay/weir/identity/home"
)

// deadFlags say what to do with the events that are set aside.
type deadFlags struct{ list, retry, discard bool }

func (f *deadFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.list, "dead", false, "print the events that are set aside and match FILTER, and exit")
	cmd.Flags().BoolVar(&f.retry, "retry", false, "give the events that are set aside and match FILTER to the workers again, and exit")
	cmd.Flags().BoolVar(&f.discard, "discard", false, "delete the events that are set aside and match FILTER, and exit")
}

func (f *deadFlags) given() bool { return f.list || f.retry || f.discard }

func (f *deadFlags) check(cmd *cobra.Command, kept bool) error {
	switch {
	case !f.given():
		return nil
	case !kept:
		return needs(cmd, "durable or --group", "dead", "retry", "discard")
	case f.retry && f.discard:
		return badInputf("choose --retry or --discard")
	}
	return alone(cmd, "dead, --retry or --discard", "exec", "since", "until", "pace", "members")
}

// A setAside keeps a durable name's failed jobs in its home, signed and still sealed.
type setAside struct {
	home        *home.Home
	dead, retry home.JobFolder
}

func openSetAside(g *globals, name string) (*setAside, error) {
	h, err := g.openHome()
	if err != nil {
		return nil, err
	}
	dead, retry := h.JobFolders(name)
	return &setAside{h, dead, retry}, nil
}

// add keeps a job, behind those that were set aside before.
func (a *setAside) add(j job, attempts int, failure error) error {
	key := time.Now().UTC().Format("20060102T150405.000000-") + j.id()
	return writeJob(a.dead, key, j, attempts, failure)
}

// putBack sets a job aside that was retried.
func (a *setAside) putBack(key string, j job, attempts int, failure error) error {
	if err := writeJob(a.retry, key, j, attempts, failure); err != nil {
		return err
	}
	return a.retry.Move(a.dead, key)
}

func writeJob(folder home.JobFolder, key string, j job, attempts int, failure error) error {
	saved := home.SavedJob{Match: j.match, Attempts: attempts, Reason: failure.Error(), Time: time.Now().UTC()}
	for _, m := range j.messages {
		text, err := m.Save()
		if err != nil {
			return err
		}
		saved.Events = append(saved.Events, text)
	}
	return folder.Write(key, saved)
}

// read verifies a job by what the home trusts now.
func (a *setAside) read(folder home.JobFolder, key string) (j job, _ home.SavedJob, _ error) {
	saved, err := folder.Read(key)
	if err != nil {
		return j, saved, err
	}
	verifier, err := client.OpenVerifier(a.home.Dir())
	if err != nil {
		return j, saved, err
	}
	j.match = saved.Match
	for _, text := range saved.Events {
		m, err := verifier.Load(text)
		if err != nil {
			return j, saved, err
		}
		j.messages = append(j.messages, m)
	}
	return j, saved, nil
}

// manageDurable lists, retries or discards what a durable name has set aside. It needs no relay.
func (s *subRun) manageDurable(eventType, filterText string, f *filter.Filter) error {
	a, err := openSetAside(s.globals, s.durable)
	if err != nil {
		return err
	}
	keys, err := a.dead.Keys()
	if err != nil {
		return err
	}
	if len(keys) == 0 && !a.home.HasCursor(s.durable) {
		return badInputf("this home has no durable subscription %q; check the name, and --home", s.durable)
	}
	var chosen []string
	for _, key := range keys {
		if s.count > 0 && int64(len(chosen)) == s.count {
			break
		}
		j, saved, err := a.read(a.dead, key)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil && s.dead.discard && filterText == "":
			chosen = append(chosen, key)
		case err != nil:
			note("left out %s: %s", key, printable(err.Error()))
		case j.matches(eventType, f):
			chosen = append(chosen, key)
			if err := s.listDead(j, saved.Attempts, saved.Reason, saved.Time); err != nil {
				return err
			}
		}
	}
	if s.dead.retry {
		err = a.dead.Move(a.retry, chosen...)
	} else if s.dead.discard {
		err = a.dead.Remove(chosen...)
	}
	if err == nil {
		s.dead.noteDone(len(chosen))
	}
	return err
}

func (j job) matches(eventType string, f *filter.Filter) bool {
	return slices.ContainsFunc(j.messages, func(m client.Message) bool {
		return event.Includes(eventType, m.Type) && f.Match(m.Event, m.Publisher.Signer())
	})
}

// listDead prints a job if --dead is given, and as it was signed if it does not open.
func (s *subRun) listDead(j job, attempts int, why string, at time.Time) error {
	if !s.dead.list {
		return nil
	}
	note("%s was set aside at %s, after %s: %s", j.id(), timestamp(at), plural(attempts, "attempt", "attempts"), printable(why))
	line, err := s.appendJob(nil, j)
	if _, sealed := errors.AsType[jobFailure](err); sealed {
		j.opened = true
		line, err = s.appendJob(nil, j)
	}
	if err == nil {
		_, err = stdout.Write(line)
	}
	return err
}

func (f *deadFlags) noteDone(n int) {
	if f.retry {
		note("%s will be tried again", events(n))
	} else if f.discard {
		note("discarded %s", events(n))
	}
}
