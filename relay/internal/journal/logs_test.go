package journal_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/weir-relay/weir/relay/internal/journal"
	"github.com/weir-relay/weir/relay/internal/store"
)

const logStreams = "jetstream/*/streams/weir-log-*"

func TestALogOutlastsItsRule(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(rules(time.Hour, "q", "q.a"))
		began, id := r.now(), r.log("q.a").ID
		r.publish("q.a", 0, 2)
		finished := r.now()
		r.configure(rules(time.Minute, "q"))
		time.Sleep(time.Hour / 2)
		r.expect("q.a", began, 0, 1)
		r.start(nil)
		r.expect("q.a", began, 0, 1)

		time.Sleep(time.Hour)
		stream, err := r.store.FindLog(journal.LogName("q.a"))
		check(r.t, err)
		if limits := stream.Limits(); limits != (store.Limits{Age: time.Hour, Size: 1 << 20}) {
			t.Errorf("an empty log without a rule claims %+v", limits)
		}
		r.start(nil)
		r.expect("q.a", began, gap)
		r.expect("q.a", finished)

		r.configure(rules(time.Hour, "q.a"))
		r.publish("q.a", 2, 3)
		r.expect("q.a", finished, 2)
		if r.log("q.a").ID != id {
			t.Error("the log has another id")
		}
	})
}

func TestFinishedLogsAreBounded(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(rules(time.Second, "first"))
		began := r.now()
		r.publish("first", 0, 1)
		time.Sleep(time.Minute)
		// With this the new logs end later than the first.
		check(r.t, r.store.Put("stamp.forgotten", fmt.Append(nil, r.now())))
		var types []string
		for n := range journal.MaxFinished {
			types = append(types, fmt.Sprint("t", n))
		}
		r.configure(rules(time.Second, types...))
		check(r.t, r.store.Delete("stamp.forgotten"))
		r.configure(nil)
		time.Sleep(time.Minute)
		streams, err := r.store.Logs()
		check(r.t, err)
		if len(r.Logs()) != journal.MaxFinished || r.log("first") != nil || len(streams) > 0 {
			t.Fatalf("%d logs are left, with the streams %v", len(r.Logs()), streams)
		}
		r.start(rules(time.Second, "first"))
		r.expect("first", began, gap)
	})
}

func TestANewLogStartsWithTheLoss(t *testing.T) {
	for name, lose := range map[string]func(*rig){
		"lost":     func(*rig) {},
		"restored": func(r *rig) { check(r.t, os.WriteFile(r.home.RestorePath(), nil, 0o600)) },
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, func(r *rig) {
				r.start(rules(time.Hour, "a", "b"))
				r.expect("a", 0) // a first store has lost nothing
				before := r.now()
				r.publish("b", 0, 1)
				r.stop()
				r.remove(".")
				lose(r)
				time.Sleep(time.Second)
				r.start(rules(time.Hour, "a"))
				after := r.now()
				r.expect("a", before, gap)
				time.Sleep(time.Second)
				r.start(rules(time.Hour, "a", "b"))
				r.publish("b", 1, 2)
				r.expect("b", before, gap, 1)
				r.expect("b", after, 1)
				r.expect("a", after)
			})
		})
	}
}

func TestAStreamWithoutItsRecordIsRead(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(rules(time.Hour, "q"))
		r.put("q", entryOf(r.writer, newStream(r.writer, "q.a"), padded(7)))
		time.Sleep(time.Minute)
		check(r.t, r.store.Delete("log."+journal.LogName("q")))
		r.start(nil)
		r.expect("q", 0, 7)
	})
}

// In each case the reader has had all that the log's record knows of.
func TestAnEndThatOnlyTheLogKnewIsAGap(t *testing.T) {
	for name, lose := range map[string]func(*rig){
		"stream lost":                func(r *rig) { r.remove(logStreams) },
		"stream and mark lost":       func(r *rig) { r.remove(logStreams); r.remove("*log*.mark") },
		"aged out after a power cut": func(r *rig) { r.remove("*log*.mark"); time.Sleep(2 * time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, func(r *rig) {
				r.start(rules(time.Hour, "q"))
				r.publish("q", 0, 1)
				time.Sleep(time.Minute)
				place := r.log("q").End().Stamp
				r.publish("q", 1, 2)
				r.kill()
				lose(r)
				r.start(nil)
				r.expect("q", place, gap)

				// The new end is recorded although nothing is written, so it is no gap a second time.
				place = r.log("q").End().Stamp
				time.Sleep(time.Minute)
				r.kill()
				r.remove("*log*.mark")
				r.start(rules(time.Hour, "q"))
				r.publish("q", 2, 3)
				r.expect("q", place, 2)
			})
		})
	}
}

func TestStampsRiseAcrossARestartWithTheClockSetBack(t *testing.T) {
	for name, end := range map[string]func(*rig){
		"killed":    (*rig).kill,
		"power cut": func(r *rig) { time.Sleep(time.Minute); r.kill(); r.remove("weir-clock.mark") },
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, func(r *rig) {
				r.start(rules(time.Hour, "q"))
				began := r.Stamp(time.Now().Add(time.Hour))
				end(r)
				r.start(rules(time.Hour, "q"))
				r.publish("q", 0, 1)
				r.expect("q", began, 0)
			})
		})
	}
}

func TestAReaderFindsItsPlaceAmongMissingBatches(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(rules(time.Hour, "q"))
		var stamps []int64
		for n := range 35 {
			r.put("q", entryOf(r.writer, newStream(r.writer, "q"), padded(n)))
			stamps = append(stamps, r.log("q").End().Stamp)
		}
		r.stop()
		r.damage("q", func(place int, _ []byte) bool { return place >= 16 && place < 20 || place == 25 })
		r.start(nil)
		r.expect("q", stamps[14], 15, gap, 20, 21, 22, 23, 24, gap, 26, 27, 28, 29, 30, 31, 32, 33, 34)
		r.expect("q", stamps[25], 26, 27, 28, 29, 30, 31, 32, 33, 34)
		r.expect("q", stamps[32], 33, 34)
	})
}
