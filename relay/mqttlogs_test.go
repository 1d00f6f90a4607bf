package relay_test

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/weir-relay/weir/client"
	"github.com/weir-relay/weir/identity/home"
	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/internal/wire"
	"github.com/weir-relay/weir/pla"
	"github.com/weir-relay/weir/relay"
)

const noValues = "keeps no current values"

func TestTheQoSLogTakesWhatNoOtherDoes(t *testing.T) {
	inLogBed(t, retainingChat, func(b *logBed) {
		all, lamps, native := b.newSession("*", ""), b.newSession("lamp", "v = 'on'"), b.newSession("*", "")
		b.publish(atQoS0, "lamp/0=on")
		b.wantRetained("*", "")
		if logs := tb.Call(b.Bed, admin.Logs, admin.None{}); len(logs) > 0 {
			t.Fatalf("QoS 0 has made the logs %v", logs)
		}
		b.publish(atQoS1, "lamp/1=on", "lamp/2=off", "lamp/3=on")
		b.publish(pla.MQTT{QoS: 2}, "door/1=on")
		b.publish(atQoS1, "chat/1=hi")
		b.Stop()
		b.Run(retainingChat)
		all.resume("chat/1=hi", "door/1=on", "lamp/1=on", "lamp/2=off", "lamp/3=on")
		leave := lamps.connect()
		b.publish(atQoS1, "lamp/4=off", "lamp/5=on")
		time.Sleep(time.Second)
		leave()
		lamps.want(t, "lamp/1=on", "lamp/3=on", "lamp/5=on")
		all.resume("lamp/4=off", "lamp/5=on")

		// To any other reader, those messages are not stored.
		b.Reload(`type = [{name = "lamp", retain = "1h"}]`)
		time.Sleep(time.Second)
		native.request.Claim.Type, native.request.Claim.Options.MQTT = "lamp", false
		native.resume("gap expired")
	})
}

func TestASessionGetsAGapOnlyIfItsTypeHasAgedOut(t *testing.T) {
	tb.Long(t)
	inLogBed(t, `mqtt.retain = "5s"`, func(b *logBed) {
		lamps, doors, idle := b.newSession("lamp", ""), b.newSession("door", ""), b.newSession("*", "v = 'never'")
		leave := idle.connect()
		b.publish(atQoS1, "lamp/1=on")
		time.Sleep(20 * time.Second)
		leave()
		b.publish(atQoS1, "lamp/2=on")
		lamps.resume("gap expired", "lamp/2=on")
		doors.resume()
		idle.resume()
	})
}

func TestARelayWithoutAHomeRefusesWhatItMustStore(t *testing.T) {
	b := &logBed{markBed: &markBed{Bed: tb.Start(t, tb.Memory(), ""), t: t}}
	b.device = b.Issue("device", tb.Publish("*"))
	b.publish(atQoS0, "lamp/1=on")
	for _, how := range []pla.MQTT{atQoS1, retained} {
		if ack := b.try(b.device, pla.KindEvents, how, "lamp/1=on"); ack.Next != 0 || ack.Stop == nil || !strings.Contains(ack.Stop.Message, "no home") {
			t.Errorf("%+v got %+v", how, ack)
		}
	}
}

func TestRetainedMessagesAreCurrentValues(t *testing.T) {
	const policy = "type = [{name = 'gauge', key = ['v']}]\ncurrent.identity_keys = 6"
	inLogBed(t, policy, func(b *logBed) {
		other := b.Issue("other", tb.Publish("lamp"))
		b.wantGet("lamp", noValues)
		b.publish(retained, "lamp/1=on", "lamp/2=on", "lamp/1=off")
		b.publish(atQoS1, "lamp/2=not retained")
		b.publish(retained, "lamp.big/1=on")
		b.publish(retained, "lamps/1=on")
		b.publish(atQoS0, "gauge/1=7", "gauge/1=8")
		b.mustSend(other, pla.KindEvents, retained, "lamp/2=dim")
		if ack := b.try(b.device, pla.KindEvents, retained, "lamp/3=on"); len(ack.Refused) != 1 || ack.Refused[0].Refusal.Reason != wire.TooLarge {
			t.Fatalf("past the quota: %+v", ack)
		}
		b.wantRetained("lamp", "", "lamp.big/1=on", "lamp/1=off", "lamp/2=dim")
		b.wantRetained("*", "$topic LIKE '%/1'", "gauge/1=7", "gauge/1=8", "lamp.big/1=on", "lamp/1=off", "lamps/1=on")
		b.wantRetained("*", "$topic = 'lamps/1'", "lamps/1=on")
		b.wantGet("door", noValues)

		sub, err := b.Dial(b.reader).Follow(tb.Context(t), "lamps", "", client.From{Current: true})
		tb.Check(t, err)
		for _, deleted := range []bool{false, true} {
			m, err := sub.Next(tb.Context(t))
			if tb.Check(t, err); m.Deleted() != deleted {
				t.Fatalf("got %s, deleted: %t", m.Event, m.Deleted())
			}
			b.clear(b.device, "lamps/1")
		}
		b.clear(other, "lamp/1") // which is not its own
		b.clear(other, "lamp/2")
		b.clear(b.device, "gauge/1=7")
		b.Stop()
		b.Run(policy)
		b.wantGet("lamp", "lamp.big/1=on lamp/1=off lamp/2=on")
		if got := b.get("lamps"); got != "" {
			t.Errorf("a type whose last message was cleared gives %q", got)
		}
		b.wantRetained("gauge", "", "gauge/1=8")
		tb.Call(b.Bed, admin.Ban, admin.ListRequest{Target: b.device.Credential.ID().String()})
		b.wantRetained("*", "")
	})
}

func TestMQTTLogsAreReadAcrossLinks(t *testing.T) {
	inLogBed(t, "", func(a *logBed) {
		wide, narrow := a.linked("wide", "*"), a.linked("narrow", "lamp", "door")
		lamps, all, atNarrow := wide.newSession("lamp", ""), a.newSession("*", ""), narrow.newSession("lamp", "")
		leave := lamps.connect()
		time.Sleep(time.Second)
		a.publish(pla.MQTT{QoS: 1, Retain: true}, "lamp/a=on")
		wide.publish(pla.MQTT{QoS: 1, Retain: true}, "fan/wide=on")
		narrow.publish(pla.MQTT{QoS: 1, Retain: true}, "lamp/narrow=on")
		narrow.publish(pla.MQTT{QoS: 1, Retain: true}, "door/narrow=on")
		time.Sleep(3 * time.Second)
		leave()
		lamps.want(t, "lamp/a=on", "lamp/narrow=on")
		atNarrow.resume("lamp/a=on", "lamp/narrow=on")
		all.resume("door/narrow=on", "fan/wide=on", "lamp/a=on", "lamp/narrow=on")
		all.resume()
		wide.wantRetained("*", "", "door/narrow=on", "fan/wide=on", "lamp/a=on", "lamp/narrow=on")
		narrow.wantGet("lamp", "lamp/a=on lamp/narrow=on")
		wide.clear(a.device, "lamp/a")
		a.wantGet("lamp", "lamp/narrow=on")

		narrow.Stop()
		time.Sleep(2 * time.Second)
		began := time.Now()
		a.wantRetained("fan", "", "fan/wide=on")
		a.wantRetained("door", "", "door/narrow=on", "gap unavailable")
		if waited := time.Since(began); waited > 100*time.Millisecond {
			t.Errorf("it has waited %s for a relay that is out of reach", waited)
		}
	})
}

func TestMQTTLogsAreReadAtAnotherProcess(t *testing.T) {
	tb.Long(t)
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, JetStreamMaxStore: 200 << 20, StoreDir: t.TempDir()})
	tb.Check(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(tb.Timeout) {
		t.Fatal("the server did not start")
	}
	nats := relay.NATS{URL: s.ClientURL()}
	first := newLogBed(t, "", nats)
	second := first.another(first.Identity, first.Home, func(cfg *relay.Config) { cfg.NATS = nats })
	lamps := second.newSession("lamp", "")
	first.publish(pla.MQTT{QoS: 1, Retain: true}, "lamp/1=on")
	second.wantRetained("lamp", "", "lamp/1=on")
	second.publish(pla.MQTT{QoS: 1, Retain: true}, "lamp/2=on")
	first.wantRetained("lamp", "", "lamp/1=on", "lamp/2=on")
	lamps.resume("lamp/1=on", "lamp/2=on")
}

func TestABackupHasMQTTLogs(t *testing.T) {
	tb.Long(t)
	inLogBed(t, "", func(b *logBed) {
		lamps := b.newSession("lamp", "")
		b.publish(pla.MQTT{QoS: 1, Retain: true}, "lamp/1=on")
		lines := func(records []admin.Record) (text []byte) {
			for _, r := range records {
				line, err := json.Marshal(r)
				tb.Check(t, err)
				text = append(append(text, line...), '\n')
			}
			return text
		}
		var events []admin.Record
		for _, l := range tb.Call(b.Bed, admin.Logs, admin.None{}) {
			events = append(events, admin.Record{Log: &l})
			for _, piece := range tb.Call(b.Bed, admin.ReadLog, l) {
				events = append(events, admin.Record{Entry: piece.Data})
			}
		}
		var file bytes.Buffer
		h, _ := tb.OpenHome(t, b.Home)
		_, err := h.Backup(&file, home.BackupOptions{
			Records: lines(tb.Call(b.Bed, admin.Backup, admin.None{})), Events: func(yield func([]byte, error) bool) { yield(lines(events), nil) },
		})
		tb.Check(t, err)
		b.Stop()
		time.Sleep(time.Second)
		tb.Check(t, os.RemoveAll(b.Home))
		_, err = home.Restore(b.Home, &file, home.Lock{})
		tb.Check(t, err)
		b.Run("")
		lamps.resume("gap expired", "lamp/1=on")
		b.wantRetained("lamp", "", "gap expired", "lamp/1=on")
	})
}

func TestManySessionsCatchUpTogether(t *testing.T) {
	inLogBed(t, "", func(b *logBed) {
		var sessions []*logSession
		for n := range 40 {
			sessions = append(sessions, b.newSession("lamp", fmt.Sprintf("$topic IN ('lamp/%d', 'lamp/all')", n)))
			if n%10 == 0 {
				b.publish(atQoS1, fmt.Sprintf("lamp/%d=early", n), fmt.Sprintf("lamp/%d=too early", n+1))
				time.Sleep(time.Second)
			}
		}
		b.publish(atQoS1, "lamp/all=1")
		// The first have no room, and so keep the places of those that go by themselves.
		for _, s := range sessions[:5] {
			s.full = true
			defer s.start()()
		}
		synctest.Wait()
		for _, s := range sessions[5:] {
			defer s.start()()
		}
		b.publish(atQoS1, "lamp/all=2")
		time.Sleep(time.Second)
		b.publish(atQoS1, "lamp/all=3")
		time.Sleep(time.Second)
		if behind := b.relay.Durable().Status().Behind; behind != 5 {
			t.Errorf("%d are behind, want 5", behind)
		}
		for n := 5; n < len(sessions); n++ {
			want := []string{"lamp/all=1", "lamp/all=2", "lamp/all=3"}
			if n%10 == 0 {
				want = slices.Insert(want, 0, fmt.Sprintf("lamp/%d=early", n))
			}
			sessions[n].want(t, want...)
		}
	})
}
