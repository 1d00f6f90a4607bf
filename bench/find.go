package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-relay/weir/client/adminclient"
	"github.com/weir-relay/weir/identity"
	"github.com/weir-relay/weir/internal/admin"
	"github.com/weir-relay/weir/internal/typerecord"
)

const (
	typeRegistry   = "catalog"
	registryPolicy = "catalog = { max = 1000000, per_relay = 1000000 }"
	wantedTypes    = 100
	typesPerOwner  = 100
	searches       = 100
	readingSchema  = `{"type":"object","properties":{"unit":{"type":"integer","minimum":0},"value":{"type":"number"},` +
		`"state":{"enum":["ok","warning","failed"]}},"required":["unit","value"]}`
)

// find measures a search of the descriptions that 100 types meet, by a party that is no admin.
func (b *bench) find() ([]row, error) {
	if b.types < wantedTypes {
		return nil, fmt.Errorf("give at least %d types", wantedTypes)
	}
	claims := identity.Claims{Name: typeRegistry, Roles: []identity.Role{identity.RoleRelay}, Expires: time.Now().Add(time.Hour)}
	if _, err := b.org.saveHome(claims); err != nil {
		return nil, err
	}
	filled, err := b.against(typeRegistry, func(s *server) ([]float64, error) {
		began := time.Now()
		memory, err := s.rise("memory", func() error { return b.createTypes(s) })
		return []float64{float64(b.types) / time.Since(began).Seconds(), memory / float64(b.types) / 1024}, err
	})()
	if err != nil {
		return nil, err
	}
	began := time.Now()
	s, err := b.start(typeRegistry)
	if err != nil {
		return nil, err
	}
	started := time.Since(began).Seconds()
	open, dialled, err := b.search(s)
	if err = errors.Join(err, s.stop()); err != nil {
		return nil, err
	}
	return []row{
		{Case: "find", Weir: open[searches/2], Unit: "ms"},
		{Case: "find-slowest", Weir: open[searches-1], Unit: "ms"},
		{Case: "find-dialled", Weir: dialled[searches/2], Unit: "ms"},
		{Case: "find-create", Weir: filled[0], Unit: "types/s"},
		{Case: "find-memory", Weir: filled[1], Unit: "KiB/type"},
		{Case: "find-start", Weir: started, Unit: "s"},
	}, nil
}

func (b *bench) callAs(s *server, id *identity.Identity, calls func(*adminclient.Conn) error) error {
	conn, err := adminclient.Dial(b.ctx, s.address, nil, id)
	if err != nil {
		return err
	}
	defer conn.Close()
	return calls(conn)
}

func (b *bench) createTypes(s *server) error {
	var owners errgroup.Group
	owners.SetLimit(4)
	for first := 0; first < b.types; first += typesPerOwner {
		owners.Go(func() error {
			owner, err := b.org.IssueClaims(ordinary(false))
			if err != nil {
				return err
			}
			return b.callAs(s, owner, func(conn *adminclient.Conn) (err error) {
				for n := first; n < min(first+typesPerOwner, b.types) && err == nil; n++ {
					_, err = adminclient.CreateType(b.ctx, conn, b.definition(n), false)
				}
				return err
			})
		})
	}
	return owners.Wait()
}

func (b *bench) definition(n int) typerecord.Definition {
	place := "pumping station"
	if every := b.types / wantedTypes; n%every == 0 && n/every < wantedTypes {
		place = "harbour station"
	}
	return typerecord.Definition{
		Name: fmt.Sprintf("%s.site%d", eventType, n), Schema: []byte(readingSchema), Discover: []string{typerecord.Granted}, End: time.Now().Add(time.Hour),
		Description: fmt.Sprintf("Water level, pressure and temperature, each minute, from the sensors at %s number %d", place, n),
	}
}

// search returns milliseconds, in order: on a connection that is open, and with its dialling.
func (b *bench) search(s *server) (open, dialled []float64, _ error) {
	for range searches {
		// An identity that searches without a pause would be held to its share of the processor.
		reader, err := b.org.IssueClaims(ordinary(false))
		if err != nil {
			return nil, nil, err
		}
		dialling := time.Now()
		err = b.callAs(s, reader, func(conn *adminclient.Conn) error {
			began := time.Now()
			found, err := adminclient.FindTypes(b.ctx, conn, admin.TypeQuery{Words: "water harbour"})
			open, dialled = append(open, 1000*time.Since(began).Seconds()), append(dialled, 1000*time.Since(dialling).Seconds())
			if err == nil && len(found) != wantedTypes {
				return fmt.Errorf("found %d types, and not %d", len(found), wantedTypes)
			}
			return err
		})
		if err != nil {
			return nil, nil, err
		}
	}
	slices.Sort(open)
	slices.Sort(dialled)
	return open, dialled, nil
}
