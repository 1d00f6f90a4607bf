package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/client/eventfile"
	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/internal/schema"
)

// A pubRun is one run of `weir pub`.
type pubRun struct {
	*globals
	eventType string
	advertise string
	keepGoing bool
	atomic    bool
	deletes   bool
	timeout   duration
	input     inputFlags
	request   requestFlags
	sealing   sealFlags
	sealer    *client.Sealer // nil unless fields are sealed

	acknowledged atomic.Int64
	counts       pubCounts
	firstLine    int // of the first event that was not acknowledged
	held         heldNotes
}

// An entry is one event of the input: on its way, or with why it never left.
type entry struct {
	line    int
	receipt client.Receipt
	err     error
	batch   []int // the lines of an atomic batch, for which it then stands
}

func pubCommand(g *globals) *cobra.Command {
	p := &pubRun{globals: g, held: heldNotes{once: true}}
	cmd := &cobra.Command{
		Use:   "pub TYPE [FILE]",
		Short: "Publish JSON objects, or a table's rows, as signed events",
		Long: `Publish JSON objects as they arrive: one a line, concatenated, or in one array.
Temporary refusals and outages are waited out. The exit status is 0 only if the
relay acknowledged every event. Events travel in bursts, so some that follow a
refused one may be acknowledged before pub stops; the count includes them.
With --json, pub prints each event that failed, and last a line of counts.

A relay may hold events that look like spam. They are acknowledged and stored, and
are delivered if they are released, so do not send them again. A line that starts
with "held" on standard error says how many, why, and who can release them.

--atomic reads all of the input first, up to 1,024 events and 480 KiB, and the relay
admits all of it or none. For a type with a key, --delete withdraws this publisher's
current values for the keys of the events, which need no other attributes.

` + requestHelp + `
--encrypt-to keeps fields from the relays, which route on the rest. An event that
lacks a field of --seal is not sent; where fields are optional, use --clear.`,
		Example: `  echo '{"mag": 5.1, "place": "Test Ridge"}' | weir pub quake
  weir pub quake quakes.jsonl --advertise 'mag >= 2' --keep-going --json
  weir pub quake quakes.csv.gz
  weir pub transfer legs.jsonl --atomic
  echo '{"station": "perth"}' | weir pub gauge --delete
  echo '{"station": "perth"}' | weir pub gauge.check --request --timeout 5s
  weir pub visit visits.jsonl --encrypt-to recipients.txt --seal patient.name,notes`,
		RunE: func(cmd *cobra.Command, args []string) error {
			p.eventType = args[0]
			if err := event.CheckType(p.eventType); err != nil {
				return badInput{err}
			}
			if _, err := parseFilter(p.advertise); err != nil {
				return err
			}
			if p.atomic && p.keepGoing {
				return badInputf("--atomic publishes all of the input or none, and --keep-going as much as it can; choose one")
			}
			if err := cmp.Or(p.request.check(cmd, p.atomic || p.deletes), p.sealing.parse(cmd)); err != nil {
				return err
			}
			in, err := p.input.open(args[1:])
			if err != nil {
				return err
			}
			defer in.Close()
			if p.request.wanted {
				return p.ask(untilSignal(), in)
			}
			err = p.run(untilSignal(), in)
			if p.json {
				p.counts.Acknowledged = p.acknowledged.Load()
				err = cmp.Or(err, printJSON(p.counts))
			}
			return err
		},
	}
	cmd.Flags().StringVar(&p.advertise, "advertise", "", "promise that the events match this `FILTER` (default the credential's grant)")
	cmd.Flags().BoolVar(&p.keepGoing, "keep-going", false, "go on past refused events and unreadable lines")
	cmd.Flags().BoolVar(&p.atomic, "atomic", false, "publish all of the input, or none of it")
	cmd.Flags().BoolVar(&p.deletes, "delete", false, "withdraw this publisher's current values for the keys of the events")
	p.request.register(cmd)
	p.input.register(cmd)
	p.sealing.register(cmd)
	timeoutFlag(cmd, &p.timeout)
	g.registerOIDC(cmd, &p.timeout)
	return cmd
}

func (p *pubRun) run(ctx context.Context, in *os.File) error {
	cfg, err := p.clientConfig()
	var c *client.Client
	if err == nil {
		c, err = p.connect(ctx, cfg)
	}
	if err != nil {
		p.printRefusal(0, err)
		return fmt.Errorf("%w\n0 events acknowledged", err)
	}
	if p.sealer, err = p.sealing.sealer(c); err != nil {
		c.Close()
		return err
	}
	reading, stopReading := context.WithCancel(ctx)
	entries := make(chan entry, 32768)
	if p.input.Schema == nil {
		p.input.Schema = func(names []string) ([]schema.Column, error) { return p.askSchema(reading, c, cfg, names) }
	}
	read := p.read
	if p.atomic {
		read = p.readBatch
	}
	go read(reading, c, p.input.readUntil(reading, in), entries)
	// Closing settles every receipt, so an answer that is on its way at a signal counts.
	closeClient := sync.OnceFunc(func() {
		stopReading()
		_ = c.Shutdown(reading) // it sends no more, and the receipts tell what failed
	})
	context.AfterFunc(ctx, closeClient)
	err = p.follow(context.WithoutCancel(ctx), entries)
	closeClient()
	// What was already on its way when something failed still counts.
	for e := range entries {
		if e.err == nil {
			e.err = e.receipt.Wait(context.WithoutCancel(ctx))
		}
		p.count(e)
	}
	p.held.flush()
	return p.conclude(err)
}

func (p *pubRun) connect(ctx context.Context, cfg client.Config) (*client.Client, error) {
	cfg.Notify = new(retryNotes).notify
	c, err := dial(ctx, cfg, p.timeout)
	if err != nil || p.advertise == "" {
		return c, err
	}
	ctx, cancel := p.timeout.bound(ctx)
	defer cancel()
	if err := c.Advertise(ctx, p.eventType, p.advertise); err != nil {
		c.Close()
		return nil, p.timeout.explain(err)
	}
	return c, nil
}

// askSchema asks the relay about a table's columns.
func (p *pubRun) askSchema(ctx context.Context, c *client.Client, cfg client.Config, names []string) (columns []schema.Column, _ error) {
	relay := eventfile.Relay{Config: cfg}
	defer relay.Close()
	err := retry(p.timeout, func(attempt context.Context) (err error) {
		attempt, cancel := context.WithCancel(attempt)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		columns, err = relay.Columns(attempt, c, p.eventType, names)
		if ctx.Err() != nil {
			return errInterrupted
		}
		return err
	})
	return columns, err
}

// read sends the input, and closes entries at its end or at a fault that ends it.
func (p *pubRun) read(ctx context.Context, c *client.Client, in eventfile.Reader, entries chan<- entry) {
	defer close(entries)
	for {
		e, err := readEvent(in)
		next := entry{line: in.Line(), err: err}
		switch fault, isFault := errors.AsType[*event.LineError](err); {
		case err == nil:
			next.receipt, next.err = p.send(ctx, c, e)
		case isFault:
			next.err = badInput{fault.Err}
		case errors.Is(err, io.EOF):
			return
		default:
			entries <- entry{err: err} // no event is at fault
			return
		}
		entries <- next
		if next.err != nil && !p.passes(next.err) {
			return
		}
	}
}

func (p *pubRun) send(ctx context.Context, c *client.Client, e event.Event) (client.Receipt, error) {
	switch e, err := p.seal(e); {
	case err != nil:
		return client.Receipt{}, err
	case p.deletes:
		return c.SendDelete(ctx, p.eventType, e)
	default:
		return c.Send(ctx, p.eventType, e)
	}
}

func (p *pubRun) seal(e event.Event) (event.Event, error) {
	if p.sealer == nil {
		return e, nil
	}
	sealed, err := p.sealer.Seal(p.eventType, e)
	if err != nil {
		return e, badInput{err}
	}
	return sealed, nil
}
