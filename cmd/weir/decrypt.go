package main

import (
	"errors"
	"os"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/event/layout"
)

const secretKeyMark = "AGE-SECRET-KEY-"

// A decryption is what sub does about sealed events.
type decryption struct {
	wanted bool
	files  []string
	opener *client.Opener // nil unless it is wanted

	opened, failed int64
	hinted         bool
	noteDue        time.Time
}

func (d *decryption) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&d.wanted, "decrypt", false, "open sealed fields, and leave out the events that do not open")
	cmd.Flags().StringArrayVarP(&d.files, "identity", "i", nil, "for --decrypt, an age identity `FILE`; repeatable (default the one that opens the home)")
}

// checkArgs catches `--decrypt key.txt`, in which key.txt would pass for a filter.
func (d *decryption) checkArgs(cmd *cobra.Command, args []string) error {
	for _, arg := range args[min(1, len(args)):] {
		if text, _ := readRegular(arg); d.wanted && strings.Contains(arg+text, secretKeyMark) {
			return errors.New("--decrypt takes no value; name the age identity's file with --decrypt -i FILE")
		}
	}
	return checkArgs(cmd, args)
}

func readRegular(path string) (string, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return "", err
	}
	return readKeys(path)
}

func (d *decryption) parse(cmd *cobra.Command, g *globals, signed bool) error {
	if !d.wanted {
		return needs(cmd, "decrypt", "identity")
	}
	if signed {
		return badInputf("a proof holds for the event as it was signed, which is sealed; choose --signed or --decrypt")
	}
	if d.files == nil {
		path, err := g.lock().AgeIdentityFile()
		if err != nil {
			return badInput{err}
		}
		d.files = []string{path}
	}
	var identities []age.Identity
	for _, path := range d.files {
		if strings.Contains(path, secretKeyMark) {
			return badInputf("the age identity was given as a secret key; put it in a file and give the file's name")
		}
		text, err := readKeys(path)
		if err != nil {
			return badInputf("%w; name an age identity file with -i", err)
		}
		parsed, err := age.ParseIdentities(strings.NewReader(text))
		if err != nil {
			return badInputf("%s is not an age identity file: %w; use one from `age-keygen`, with an AGE-SECRET-KEY line", path, err)
		}
		identities = append(identities, parsed...)
	}
	d.opener = client.NewOpener(identities...)
	return nil
}

// open replaces m's event, and reports whether it is to be printed. One event that does not
// open must not end the run, since any publisher can send one.
func (d *decryption) open(m *client.Message) bool {
	if d.opener == nil || !layout.IsSealed(m.Event.Payload()) {
		return true
	}
	e, err := d.opener.Open(*m)
	if err == nil {
		m.Event = e
		d.opened++
		return true
	}
	d.failed++
	if time.Now().After(d.noteDue) {
		d.noteDue = time.Now().Add(time.Second)
		note("%s", printable(err.Error()))
	}
	return false
}

// hint says once that what is printed is not all of the event.
func (d *decryption) hint(m *client.Message) {
	if !d.hinted && !d.wanted && layout.IsSealed(m.Event.Payload()) {
		d.hinted = true
		note("Events from %q have sealed fields, which are left out; --decrypt opens them.", m.Publisher.Name())
	}
}

// conclude fails a run that met sealed events and could open none.
func (d *decryption) conclude() error {
	if d.failed == 0 {
		return nil
	}
	note("left out %s that did not open", events(d.failed))
	if d.opened == 0 {
		return errors.New("no sealed event opened; name the right age identity with -i")
	}
	return nil
}
