package store

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-relay/weir/internal/units"
)

// This file fits the logs into an outside cluster, which reserves each one's size in advance.

const (
	minLogSize = 4 << 20
	// firstShare is halved until the logs fit. As it is no round number, they seldom fill a server to
	// the brim, where it would refuse every write.
	firstShare = 7 << 50
	// maxSpare is the most that is left free for the records and the audit log, unless they reserve their own.
	maxSpare = 256 << 20
	// maxNamed bounds the types in one warning.
	maxNamed  = 10
	unlimited = math.MaxInt64
)

// A room is what an account allows, in bytes of one copy.
type room struct {
	all, perStream int64
	needsSizes     bool // every stream must reserve its size
}

// spare returns how much the logs are to leave free.
func (r room) spare() int64 {
	switch {
	case r.all == unlimited:
		return 0
	case r.needsSizes:
		return 2 * MaxEntry // a full log takes an entry before it drops one
	default:
		return min(r.all/8, maxSpare)
	}
}

// roomFor returns what the account has for streams with so many copies.
func (s *Store) roomFor(ctx context.Context, copies int) (room, error) {
	account, err := s.js.AccountInfo(ctx)
	if err != nil {
		return room{}, err
	}
	limits, charged := account.Limits, int64(copies)
	if tier, ok := account.Tiers[fmt.Sprint("R", copies)]; ok {
		limits, charged = tier.Limits, 1
	}
	r := room{unlimited, unlimited, limits.MaxBytesRequired}
	if limits.MaxStore > 0 {
		r.all = limits.MaxStore / charged
	}
	if limits.StoreMaxStreamBytes > 0 {
		r.perStream = limits.StoreMaxStreamBytes
	}
	return r, nil
}

// A claim is one log's part of the room.
type claim struct {
	log          *Log
	before, want Limits
	held         int64 // bytes
}

// size returns what the log gets if a flexible one may have share. That is never less than it holds.
func (c claim) size(share int64) int64 {
	if !c.want.Flexible || c.want.Size <= share {
		return max(c.before.Size, c.want.Size)
	}
	return max(share, c.before.leastSize(c.held))
}

// A plan is the sizes to be found for all logs.
type plan struct {
	claims  []claim
	room    room
	copies  int
	taken   int64 // by the streams that are no logs
	scaling bool  // some stream is to get more copies
}

// newPlan needs the cluster lock if the plan is to be applied. The logs that are not wanted keep their limits, or less if they are flexible.
func (s *Store) newPlan(wanted map[*Log]Limits, copies int) (*plan, error) {
	streams, err := s.streams()
	if err != nil {
		return nil, err
	}
	p := &plan{copies: copies}
	for _, info := range streams {
		p.scaling = p.scaling || info.Config.Replicas < copies
	}
	for l, want := range wanted {
		c := claim{log: l, want: want}
		if info := streams[l.name]; info != nil {
			l.limits, c.held = limitsOf(info.Config), heldBy(info)
		} else if err := l.readLimits(); err != nil { // a list leaves out a stream that is slow to answer
			return nil, err
		} else {
			c.held = l.limits.Size
		}
		c.before = l.limits
		p.claims = append(p.claims, c)
		delete(streams, l.name)
	}
	for name, info := range streams {
		if !isLog(name) {
			p.taken += max(info.Config.MaxBytes, 0)
			continue
		}
		l := s.newLog(strings.TrimPrefix(name, logPrefix))
		l.limits, l.tuned = limitsOf(info.Config), true
		p.claims = append(p.claims, claim{l, l.limits, l.limits, heldBy(info)})
	}
	slices.SortFunc(p.claims, func(a, b claim) int { return cmp.Compare(b.want.Size, a.want.Size) })
	return p, s.do(context.Background(), "read", func(ctx context.Context) (err error) {
		p.room, err = s.roomFor(ctx, copies)
		return err
	})
}

// heldBy returns the most that a stream may hold.
func heldBy(info *jetstream.StreamInfo) int64 {
	if info.Cluster != nil && info.Cluster.Leader == "" {
		return info.Config.MaxBytes
	}
	return int64(info.State.Bytes)
}

// fit gives the flexible logs the largest share that leaves room for all. An account says how much it
// has, but a server does not, so after a refusal it tries a smaller share.
func (s *Store) fit(p *plan) (err error) {
	var tried []int64
	for step := cmp.Or(s.lock.share, firstShare); ; step /= 2 {
		share, isLast := max(minLogSize, min(step, p.room.perStream)), step <= minLogSize
		if short := p.check(share, isLast); short != nil && isLast {
			return short
		} else if sizes := p.sizes(share); short == nil && !slices.Equal(sizes, tried) {
			refused := err != nil
			if tried, err = sizes, p.apply(share); err == nil && refused {
				s.lock.share = step
			}
			if !lacksRoom(err) {
				return err
			}
		}
		if isLast {
			return err
		}
	}
}

func (p *plan) sizes(share int64) (sizes []int64) {
	for _, c := range p.claims {
		sizes = append(sizes, c.size(share))
	}
	return sizes
}

// check says why the account cannot give the logs a share. Unless that is the last hope, it leaves some room free.
func (p *plan) check(share int64, isLast bool) error {
	total, growing := p.taken, -1
	for i, c := range p.claims {
		size := c.size(share)
		total += min(size, unlimited-total)
		if size > c.before.Size && size > p.room.perStream {
			return fmt.Errorf("%s is to keep %s, and the NATS account lets a stream have %s; lower its retain_size, or raise the account's disk_max_stream_bytes",
				c.log, units.FormatSize(size), roughly(p.room.perStream))
		} else if size > c.before.Size && growing < 0 {
			growing = i
		}
	}
	spare := p.room.spare()
	if isLast {
		spare = 0
	}
	switch {
	case total <= p.room.all-spare || growing < 0 && !p.scaling:
		return nil
	case growing < 0:
		return fmt.Errorf("the streams reserve %s, and with %d copies of each the NATS account has room for %s; give it more storage, or lower retain_size first",
			roughly(total), p.copies, roughly(p.room.all))
	}
	c := p.claims[growing]
	return fmt.Errorf("%s is to keep %s, but the NATS account has room for %s at --nats-replicas %d, and the other streams need %s of that; "+
		"lower retain_size, leave it out to have a size chosen, or give the account more storage",
		c.log, units.FormatSize(c.size(share)), roughly(p.room.all), p.copies, roughly(total-c.size(share)))
}

// apply shrinks some logs before it grows the others.
func (p *plan) apply(share int64) error {
	for _, growing := range []bool{false, true} {
		for _, c := range p.claims {
			limits := Limits{max(c.before.Age, c.want.Age), c.size(share), c.want.Flexible}
			if growing != (limits.Size > c.log.limits.Size) {
				continue
			}
			if err := c.log.setLimits(limits); lacksRoom(err) {
				return fmt.Errorf("%s cannot have %s: %w", c.log, roughly(limits.Size), err)
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// undo frees room before it takes any back.
func (p *plan) undo() {
	for _, growing := range []bool{false, true} {
		for _, c := range p.claims {
			if c.before != c.log.limits && growing == (c.before.Size > c.log.limits.Size) {
				c.log.undo(c.before)
			}
		}
	}
}

// noteSizes tells the operator of the types that have less than was wanted.
func (s *Store) noteSizes(wanted map[*Log]Limits) {
	var fitted []string
	for l, want := range wanted {
		if l.Type == "" { // these are not the logs of the rules
			return
		} else if l.limits.Size < want.Size {
			fitted = append(fitted, fmt.Sprintf("%s keeps %s of %s", l.Type, roughly(l.limits.Size), units.FormatSize(want.Size)))
		}
	}
	slices.Sort(fitted)
	if len(fitted) > maxNamed {
		fitted = append(fitted[:maxNamed], "weir type retention lists the rest")
	}
	text := ""
	if len(fitted) > 0 {
		text = "NATS has no room for the full retain_size, so " + strings.Join(fitted, ", ") + "; give NATS more storage, or set retain_size"
	}
	s.warn("sizes", text)
}

// roughly writes a size in whole mebibytes.
func roughly(size int64) string { return units.FormatSize(size &^ (1<<20 - 1)) }
