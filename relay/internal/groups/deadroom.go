package groups

import (
	"time"

	"github.com/weir-relay/weir/internal/wire"
)

// This file bounds what is set aside. All of it needs the group's lock.

const (
	// These bound the events that one group has set aside.
	maxDead, maxDeadBytes = 10_000, 32 << 20
	// These bound those of all of a sponsor's groups at a relay, and of all groups there.
	maxSponsorDeadBytes, maxRelayDeadBytes = 64 << 20, 256 << 20
	// No fresh job is handed out while this many of their records wait to be written or deleted.
	maxUnwritten = 256
	// warnEvery is how often the log says that a group has no room.
	warnEvery = 10 * time.Minute
)

func (g *group) writesLag() bool { return len(g.added)+len(g.dropped)+g.writing >= maxUnwritten }

// spent reports whether a job has had its attempts.
func (g *group) spent(j *job) bool { return j.content != nil && j.failures >= g.definition.Attempts }

// hasRoomAside may let each of several groups pass a shared bound by one job, if they ask at once.
func (g *group) hasRoomAside(j *job) bool {
	if g.dead.byID[j.id] != nil { // it takes the place of its own record
		return true
	}
	size := int64(len(j.packet) + len(j.publisher.String()) + len(j.why))
	if len(g.dead.all) >= maxDead || g.dead.bytes.Load()+size > maxDeadBytes {
		return false
	}
	sponsors, all := g.server.deadBytes(g.entry.Sponsor)
	return sponsors+size <= maxSponsorDeadBytes && all+size <= maxRelayDeadBytes
}

func (sv *server) deadBytes(sponsor string) (sponsors, all int64) {
	sv.groupsMu.Lock()
	defer sv.groupsMu.Unlock()
	for _, g := range sv.groups {
		size := g.dead.bytes.Load()
		all += size
		if g.entry.Sponsor == sponsor {
			sponsors += size
		}
	}
	return sponsors, all
}

// keepOpen has a job that cannot be set aside wait for one more attempt.
func (g *group) keepOpen(j *job) {
	j.extra = true
	g.setDue(j, wire.MaxRetryWait)
	if time.Since(g.dead.warned) >= warnEvery {
		g.dead.warned = time.Now()
		g.server.setup.Log.Warn("a group has no room to set failed jobs aside, so it keeps trying them; see those set aside with `weir sub --group NAME --dead`, and make room with --retry or --discard",
			"group", g.entry.Owner+"/"+g.entry.Name)
	}
}
