package event_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weir-relay/weir/event"
)

func TestEverySpellingOfATime(t *testing.T) {
	noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	for want, texts := range map[time.Time][]string{
		noon: {
			"2026-03-01T12:00:00Z", "2026-03-01t12:00:00z", "2026-03-01 12:00:00Z", "2026-03-01T17:30:00+05:30", "2026-02-28T12:01:00-23:59",
			"2026-03-01T20:00:00+0800", "2026-03-01 20:00:00+08", "2026-03-01 20:00:00 +0800", "2026-03-01T07:00:00\u221205:00", "2026-03-01T12:00:00-00:00",
			"2026-03-01T12:00Z", "2026-03-01T12Z", "2026-03-01T13+01", "20260301T120000Z", "20260301T1300+01", "20260301T12:00:00Z",
			"2026-060T12:00:00Z", "2026060T12Z", "2026-W09-7T12:00Z", "2026W097T12Z", "2026-03-01T11.5-00:30", "2026-02-28T24:00:00-12:00",
		},
		noon.Add(time.Second / 2):  {"2026-03-01T20:00:00.5+0800", "2026-03-01T12:00:00,5Z", "20260301T120000,500Z"},
		noon.Add(15 * time.Second): {"2026-03-01T12:00,25Z"},
		noon.Add(1):                {"2026-03-01T12:00:00.000000001Z", "2026-03-01T12:00:00.0000000019999999999999999999Z"},
		noon.Add(12 * time.Hour):   {"2026-03-01T24:00Z", "2026-03-01T24:00:00.000Z"},
		time.Date(2016, 12, 31, 23, 59, 59, 999999999, time.UTC): {"2016-12-31T23:59:60Z", "2016-12-31T15:59:60.5-08:00"},
	} {
		for _, text := range texts {
			if got, ok := event.String(text).Time(); !ok || !got.Equal(want) {
				t.Errorf("%s: got %v, %v", text, got, ok)
			}
		}
	}
}

func TestWhatIsNoTime(t *testing.T) {
	for _, text := range []string{
		"", "2026-03-01", "2026-03-01Z", "2026-03-01+01:00", "2026-03-01T12:00:00", "2026-03-01T12:00:00.000", "20260301T120000", "1772366400000",
		"2026-02-29T12:00:00Z", "2026-04-31T12:00:00Z", "2026-13-01T12:00:00Z", "2026-03-00T12:00:00Z", "2026-366T12Z", "2026-000T12Z", "2026-W09-0T12Z", "2026-03-01T/9:00Z", "2026-03-01T1::00Z", "20:6-03-01T12Z", "2025-W53-1T12Z", "2026-W09-8T12Z",
		"2026-0301T12:00Z", "2026-03-01T12:0000Z", "2026-03-01T1200:00Z", "2026-03-01T1:00:00.0Z", "2026-03-01T12:Z", "2026-03-01T12:00:00.Z", "2026-03-01 10-11",
		"2026-03-01T24:00:01Z", "2026-03-01T24:00:00.5Z", "2026-03-01T12:60:00Z", "2026-03-01T12:00:60Z", "2016-12-31T23:59:60+01:00", "2016-12-31T23:59:61Z",
		"2026-03-01T12:00:00+24:00", "2026-03-01T12:00:00-00:60", "2026-03-01T12:00:00+8", "2026-03-01T12:00:00+08:", "2026-03-01T12:00:00+-08",
		"2026-03-01T12:00:00Z ", "2026-03-01T12:00:00Z+01", "2026-03-01T12:00:00 CST", "10 km N of Anchorage",
	} {
		allocations := testing.AllocsPerRun(1, func() {
			if got, ok := event.ParseTime(text); ok {
				t.Errorf("%q: got %v", text, got)
			}
		})
		if allocations > 0 {
			t.Errorf("%q allocates", text)
		}
	}
}

func TestTimesReadBack(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 5))
	for range 5000 {
		want := time.Unix(rng.Int64N(3e11)-6e10, rng.Int64N(1e9)).In(time.FixedZone("", 60*(rng.IntN(2879)-1439)))
		year, week := want.ISOWeek()
		clock := want.Format([]string{"T15:04:05.999999999Z07:00", "T150405,999999999Z0700", " 15:04:05.000000000 -0700"}[rng.IntN(3)])
		for _, date := range []string{
			want.Format(time.DateOnly), want.Format("20060102"), want.Format("2006-002"), fmt.Sprintf("%04d-W%02d-%d", year, week, (want.Weekday()+6)%7+1),
		} {
			if got, ok := event.ParseTime(date + clock); !ok || !got.Equal(want) {
				t.Fatalf("%s: got %v, %v", date+clock, got, ok)
			}
		}
	}
}
