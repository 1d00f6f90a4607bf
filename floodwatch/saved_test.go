package floodwatch_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/weir-relay/weir/internal/testing/sweeps"
)

func TestASavedModelJudgesAtOnce(t *testing.T) {
	now := honest[3000].Time
	before := newCourt().observe(honest[:3000])
	saved := maps.Collect(before.Unsaved(now, false))
	if again := maps.Collect(before.observe(honest[3000:3100]).Unsaved(now.Add(time.Minute), false)); len(again) > 0 {
		t.Error("a full window was saved twice in a minute")
	}
	if last := maps.Collect(before.Unsaved(now.Add(time.Minute), true)); len(last) != 1 {
		t.Errorf("the final save has %d types", len(last))
	}

	campaigns := sweeps.Plan(honest, sweeps.Uniform, 1, 1)
	newCourt().observe(campaigns[0].Lines).acquitted(t) // with no model, it cannot be told from a wide feed
	after := newCourt()
	if err := after.Load(now, sweeps.SampleType, saved[sweeps.SampleType]); err != nil {
		t.Fatal(err)
	}
	after.observe(sweeps.Mix(honest[3000:], campaigns)).caught(t, campaigns)
}

func TestLargeEventsAreSavedWithinTheBound(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	c := newCourt().observe(lines("wide", 1100, func(int) string {
		var members []string
		for i := range 80 {
			members = append(members, fmt.Sprintf(`"reading%d": %v`, i, r.Float64()))
		}
		return "{" + strings.Join(members, ",") + "}"
	}))
	c.acquitted(t)
	data := maps.Collect(c.Unsaved(time.Now(), true))[sweeps.SampleType]
	if err := newCourt().Load(time.Now(), sweeps.SampleType, data); err != nil || len(data) > 180<<10 || len(data) < 100<<10 {
		t.Errorf("%d bytes were saved, and loading them gives %v", len(data), err)
	}
}

// Stores hold this format, so the test spells it out.
func TestTheSavedFormat(t *testing.T) {
	pack := func(version int) []byte {
		var rows []string
		for i, l := range honest[:1500] {
			rows = append(rows, fmt.Sprintf(`{"teacher": "%d", "event": %s}`, i%5, l.Event))
		}
		var packed bytes.Buffer
		zip := gzip.NewWriter(&packed)
		fmt.Fprintf(zip, `{"version": %d, "rows": [%s]}`, version, strings.Join(rows, ","))
		zip.Close()
		return packed.Bytes()
	}
	c, campaigns := newCourt(), sweeps.Plan(honest, sweeps.Uniform, 1, 1)
	for want, data := range map[string][]byte{"format 2": pack(2), "damaged": pack(1)[:999]} {
		if err := c.Load(time.Now(), sweeps.SampleType, data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
	}
	if err := c.Load(time.Now(), sweeps.SampleType, pack(1)); err != nil {
		t.Fatal(err)
	}
	c.observe(campaigns[0].Lines).caught(t, campaigns)
}
