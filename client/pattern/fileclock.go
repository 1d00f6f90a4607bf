package pattern

import (
	"slices"
	"time"
)

// fileClockLines is how many of the latest lines tell a file's time.
const fileClockLines = 32

// A fileClock stands in for the reader's clock where there are only events. It goes by most of
// the latest lines, so that a few with wrong times do not move it.
type fileClock struct {
	latest []timedLine // the oldest first
	lines  int
	now    int64 // what three quarters of the latest lines have reached
	newest int64
}

type timedLine struct {
	key  string
	time int64
}

func (c *fileClock) add(key string, when int64) {
	if len(c.latest) == fileClockLines {
		c.latest = c.latest[1:]
	}
	c.latest = append(c.latest, timedLine{key, when})
	times := make([]int64, 0, fileClockLines)
	for _, line := range c.latest {
		times = append(times, line.time)
	}
	slices.Sort(times)
	if c.lines == 0 || when > c.newest {
		c.newest = when
	}
	c.now, c.lines = times[len(times)/4], c.lines+1
}

// end returns the time at which the file ends: that of its last line, or of a line that is newer by
// no more than the tolerance. It passes over the keys that later lines have shown to be ahead.
func (c *fileClock) end(tolerance time.Duration) int64 {
	ahead, earliest := map[string]bool{}, int64(End)
	for _, line := range slices.Backward(c.latest) {
		ahead[line.key] = ahead[line.key] || line.time > later(earliest, tolerance)
		earliest = min(earliest, line.time)
	}
	end := c.now
	for _, line := range slices.Backward(c.latest) {
		if !ahead[line.key] {
			end = max(end, line.time)
			break
		}
	}
	limit := later(end, tolerance)
	if c.newest <= limit {
		return c.newest
	}
	for _, line := range c.latest {
		if line.time <= limit {
			end = max(end, line.time)
		}
	}
	return end
}
