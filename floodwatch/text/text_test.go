package text_test

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/weir-relay/weir/event"
	"github.com/weir-relay/weir/floodwatch/text"
)

const advert = "cheap watches tonight bargain savings"

// A feed is a family in which three sponsors have sent readings for an hour.
type feed struct {
	*text.Watcher
	t     *testing.T
	now   time.Time
	place int
}

func emptyFeed(t *testing.T) *feed {
	return &feed{Watcher: text.NewWatcher(), t: t, now: time.Unix(1_700_000_000, 0)}
}

func newFeed(t *testing.T) *feed {
	f := emptyFeed(t)
	for i := range 600 {
		f.now = f.now.Add(6 * time.Second)
		if found := f.send(text.Sender{Sponsor: uint64(1 + i%3), Paced: true}, `"site": "north weir", "status": "working as it should"`); found != nil {
			t.Fatalf("an honest reading: %+v", found)
		}
	}
	return f
}

var stranger, named = text.Sender{Sponsor: 100, Paced: true}, text.Sender{Sponsor: 101, Named: true}

func (f *feed) event(members string) event.Event {
	f.place++
	e, err := event.ParseJSON(fmt.Appendf(nil, `{"at": %d, %s}`, f.place, members))
	if err != nil {
		f.t.Fatal(err)
	}
	return e
}

func (f *feed) judge(from text.Sender, e event.Event) *text.Finding {
	if found := f.Judge(f.now, from, []event.Event{e}, nil); found != nil {
		return &found[0]
	}
	return nil
}

// send sends an event to a new cell.
func (f *feed) send(from text.Sender, members string) *text.Finding {
	return f.judge(from, f.event(members))
}

// passed returns how many of 50 events in new cells are not found to be repeated.
func (f *feed) passed(from text.Sender, members func(i int) string) (n int) {
	for i := range 50 {
		if found := f.send(from, members(i)); found == nil || !found.Repeated {
			n++
		}
	}
	return n
}

func same(members string) func(int) string { return func(int) string { return members } }

var random = rand.New(rand.NewPCG(1, 1))

func nonsense(words int) string {
	var b strings.Builder
	for i := range 8 * words {
		b.WriteByte(" ghijklmnopqrstuvwxyz"[min(1, i%8)*(1+random.IntN(20))])
	}
	return b.String()
}

// disguised changes some characters of s.
func disguised(s string, change func(r rune) string) func(int) string {
	return func(int) string {
		var b strings.Builder
		for _, r := range s {
			if random.IntN(2) == 0 {
				b.WriteString(change(r))
			} else {
				b.WriteRune(r)
			}
		}
		return fmt.Sprintf(`"note": "%s"`, b.String())
	}
}

func TestAnAdvertIsFoundInAnyForm(t *testing.T) {
	lookalikes := strings.NewReplacer("a", "а", "e", "е", "c", "с", "o", "ο", "p", "р", "t", "Т")
	for name, members := range map[string]func(int) string{
		"plain":          same(`"note": "` + advert + `"`),
		"short":          same(`"note": "buy cheap pills"`),
		"usual field":    same(`"site": "` + advert + `"`),
		"nested":         same(`"a": {"b": {"c": "` + advert + `"}}`),
		"array":          same(`"tags": [1, {"x": ["` + advert + `"]}]`),
		"array of words": same(`"tags": ["cheap", "pills", "now"]`),
		"many fields":    same(`"a": "cheapest", "b": "watches", "c": "tonight"`),
		"key":            same(`"` + advert + `": 1`),
		"key in array":   same(`"tags": [{"` + advert + `": 1}]`),
		"key of symbols": same(`"a": {"cheap_watches_tonight_bargain_savings": null}`),
		"no spaces":      same(`"note": "cheapwatchestonightbargainsavings"`),
		"spelled":        same(`"note": "c h e a p w a t c h e s t o n i g h t b a r g a i n s"`),
		"Chinese":        same(`"note": "便宜手表限时优惠"`),
		"Japanese":       same(`"note": "いまだけ激安の腕時計セール"`),
		"Thai":           same(`"note": "นาฬิการาคาถูกลดราคาวันนี้"`),
		"Korean":         same(`"note": "저렴한 시계 오늘만 할인"`),
		"Hindi":          same(`"note": "सस्ती घड़ियाँ केवल आज खरीदें"`),
		"Arabic":         same(`"note": "ساعات رخيصة اليوم فقط"`),
		"case":           disguised(advert, func(r rune) string { return strings.ToUpper(string(r)) }),
		"Russian case":   disguised("дешёвые часы только сегодня", func(r rune) string { return strings.ToUpper(string(r)) }),
		"invisible": disguised(advert, func(r rune) string {
			return string([]rune{r, []rune("\u200b\u00ad\u2060\ufe0f\u3164\U000e0041")[random.IntN(6)]})
		}),
		"accents":        disguised(advert, func(r rune) string { return string([]rune{r, 0x300 + rune(random.IntN(16))}) }),
		"wide letters":   disguised(advert, func(r rune) string { return strings.Replace(string(r+0xfee0), "\uff00", " ", 1) }),
		"lookalikes":     disguised(advert, func(r rune) string { return lookalikes.Replace(string(r)) }),
		"spaced Chinese": disguised("便宜手表限时优惠", func(r rune) string { return string(r) + " " }),
		"link":           func(i int) string { return fmt.Sprintf(`"site": "https://%x.Shop.co.uk/%d"`, random.Uint32(), i) },
		"link in spun":   func(int) string { return `"site": "` + nonsense(4) + ` shop.example"` },
		"address":        same(`"site": "http://203.0.113.9/"`),
		"phone": func(i int) string {
			return `"site": "` + []string{"+1 202 555 0147", "(202) 555-0147", "+12025550147", "202.555.0147", "２０２－５５５－０１４７"}[i%5] + `"`
		},
		"glued with digits": func(i int) string {
			return fmt.Sprintf(`"site": "cheap%dwatches%dtonight%dbargain%dsavings"`, i, i+1, i+2, i+3)
		},
		"glued to an id": same(`"site": "cheap-watches-tonight-bargain-savings-a1b2c3"`),
		"digits for letters": func(i int) string {
			return `"note": "` + []string{"cheap watches tonight", "ch3ap w4tches ton1ght", "che4p watch3s t0night"}[i%3] + `"`
		},
		"one long run": same(`"site": "` + strings.Repeat("cheapwatchestonightbargainsavings", 10) + `"`),
		"Cherokee": disguised("CHEAP WATCHES BARGAIN", func(r rune) string {
			return strings.NewReplacer("A", "Ꭺ", "C", "Ꮯ", "E", "Ꭼ", "H", "Ꮋ").Replace(string(r))
		}),
		"stretched Arabic":  disguised("ساعات رخيصة اليوم فقط", func(r rune) string { return string(r) + "ـ" }),
		"Burmese":           same(`"note": "စျေးပေါသောနာရီများ"`),
		"ten Han as a name": same(`"site": "便宜手表限时优惠包邮"`),
		"domain as a name":  same(`"site": "shop.example"`),
		"hidden dot": func(i int) string {
			return `"site": "` + nonsense(4) + " shop" + []string{"[.]", " dot ", "(dot)"}[i%3] + `example"`
		},
		"phone in spun": func(i int) string {
			return `"site": "` + nonsense(3) + []string{" 01632 960147", " +44–1632–960147", " +٤٤١٦٣٢٩٦٠١٤٧"}[i%3] + `"`
		},
		"short phone": same(`"site": "+1 555 0147"`),
		"padded":      func(int) string { return `"note": "` + nonsense(40) + " " + advert + nonsense(40) + `"` },
	} {
		t.Run(name, func(t *testing.T) {
			if n := newFeed(t).passed(named, members); n > 3 || n < 2 {
				t.Errorf("%d of 50 passed, want 2 or 3; such as %s", n, members(0))
			}
		})
	}
}

func TestAnAdvertIsFoundInAPayload(t *testing.T) {
	var wide []byte
	for _, unit := range utf16.Encode([]rune(advert)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for _, payload := range []string{advert, "\xff\x01\x02" + advert + "\x03\xfe", `{"a": "\u0063heap watches tonight"}`, `["\u4fbf\u5b9c\u624b\u8868\u4f18\u60e0"]`, string(wide), "weir-sealed/1\n\x01k" + advert} {
		f := newFeed(t)
		var found *text.Finding
		for range 4 {
			e, _ := f.event(`"x": 1`).WithPayload([]byte(payload))
			found = f.judge(named, e)
		}
		if found == nil || !strings.HasSuffix(found.Why, "in the payload") {
			t.Errorf("%q: got %+v", payload, found)
		}
	}
}

func TestWhatIsNoTextIsLeftAlone(t *testing.T) {
	blob := func(n int) []byte {
		b := make([]byte, n)
		for i := range b {
			b[i] = byte(random.Uint32())
		}
		return b
	}
	for name, members := range map[string]func(i int) string{
		"ids": func(int) string {
			return fmt.Sprintf(`"a": "%x-%x-%x-%x", "b": "%x", "c": "%s", "d": "%d"`, blob(4), blob(2), blob(2), blob(6), blob(32), base64.StdEncoding.EncodeToString(blob(48)), random.Int64N(1e12))
		},
		"times and places": func(i int) string {
			return fmt.Sprintf(`"a": "2024-05-01 12:%02d:00", "b": "52.123456 13.123456", "c": "192.168.100.200", "d": "2024-05-01T12:00:00+02:00"`, i)
		},
		"attributes of its own": same(`"soil_moisture_percent": 1, "leafWetnessIndex": 2, "readings": [{"sensor_name": 1, "quality_flag": 2, "upper_bound": 3}]`),
		"its own numbers":       same(`"a": "499-9315256-44", "b": "orPATPI0YbseojFyLdIC"`),
		"years":                 same(`"a": "season 1990-1995"`),
		"a long name":           same(`"site": "Upper Thames at Kingston Bridge"`),
		"familiar text":         same(`"note": "north weir working as it should"`),
	} {
		f := newFeed(t)
		for i := range 50 {
			e, _ := f.event(members(i)).WithPayload(blob(2000))
			if found := f.judge(stranger, e); found != nil {
				t.Fatalf("%s: %+v", name, found)
			}
		}
	}
}

func TestTextThatStaysInItsCellIsNotRepeated(t *testing.T) {
	f := newFeed(t)
	e := f.event(`"note": "` + advert + ` shop.example"`)
	for range 100 {
		if found := f.judge(stranger, e); found != nil {
			t.Fatalf("%+v", found)
		}
	}
}

func TestEachSubtypeIsACell(t *testing.T) {
	f, from := newFeed(t), named
	e := f.event(`"note": "` + advert + `"`)
	for room := range 10 {
		from.Type = fmt.Sprint("chat.room", room)
		if found := f.judge(from, e); (found != nil) != (room >= 3) {
			t.Fatalf("in room %d: %+v", room, found)
		}
	}
}

func TestASpammerCannotMakeItsWordsFamiliar(t *testing.T) {
	members := same(`"note": "` + advert + `"`)
	for name, prepare := range map[string]func(f *feed){
		"by waiting": func(f *feed) {
			for range 100 {
				f.place, f.now = 0, f.now.Add(time.Hour)
				f.send(named, members(0))
			}
		},
		"by filling the table": func(f *feed) {
			f.passed(named, members)
			for range 2000 {
				f.place = 0
				f.send(named, `"note": "`+nonsense(100)+`"`)
			}
		},
	} {
		f := newFeed(t)
		prepare(f)
		if n := f.passed(named, members); n > 3 {
			t.Errorf("%s: %d of 50 passed", name, n)
		}
	}
}

func TestNewIdentitiesCannotVouchForTheirOwnAdvert(t *testing.T) {
	f := newFeed(t)
	for i := range 2000 {
		f.now = f.now.Add(10 * time.Second)
		if found := f.send(text.Sender{Sponsor: uint64(1000 + i%100), Paced: true}, `"note": "`+advert+`"`); i >= 3 && found == nil {
			t.Fatalf("event %d passed", i)
		}
	}
}

func TestAnAdvertThatFindsNoRoomIsSuspect(t *testing.T) {
	for _, attribute := range []string{"note", "story"} {
		f := newFeed(t).withStories()
		for range 100 {
			f.send(named, `"note": "`+nonsense(100)+`"`)
		}
		if found := f.send(named, `"`+attribute+`": "`+advert+`"`); found == nil {
			t.Errorf("an advert in %q passed behind 10,000 new words", attribute)
		}
	}
}

// withStories has each of the feed's sponsors send new prose.
func (f *feed) withStories() *feed {
	for sponsor := range uint64(3) {
		f.send(text.Sender{Sponsor: 1 + sponsor}, `"story": "`+nonsense(20)+`"`)
	}
	return f
}

func TestASpammerCannotPushOutWhatOthersDo(t *testing.T) {
	f := newFeed(t).withStories()
	for i := range 2000 {
		f.send(named, fmt.Sprintf(`"a%d": "cheapest"`, i))
	}
	for range 20 {
		if found := f.send(stranger, `"story": "`+nonsense(20)+`"`); found != nil {
			t.Fatalf("%+v", found)
		}
	}
}

func TestAHostsNameIsNoLinkWhereOthersHaveHosts(t *testing.T) {
	f := newFeed(t)
	f.send(text.Sender{Sponsor: 1}, `"host": "node1.first.org"`)
	if n := f.passed(stranger, same(`"host": "node1.second.org"`)); n != 50 {
		t.Errorf("%d of 50 passed", n)
	}
}

func TestTextBecomesFamiliar(t *testing.T) {
	members := same(`"note": "` + advert + `"`)
	t.Run("when two senior sponsors use it", func(t *testing.T) {
		f := newFeed(t)
		f.send(text.Sender{Sponsor: 1}, members(0))
		f.send(text.Sender{Sponsor: 2}, members(0))
		if n := f.passed(stranger, members); n != 50 {
			t.Errorf("%d of 50 passed", n)
		}
	})
	t.Run("when two sponsors start a family with it", func(t *testing.T) {
		f := emptyFeed(t)
		f.send(named, members(0))
		if n := f.passed(stranger, members); n != 50 {
			t.Errorf("%d of 50 passed", n)
		}
	})
	t.Run("when an admin releases it, and stays so after a restart", func(t *testing.T) {
		f := newFeed(t)
		f.passed(stranger, members)
		released := text.Sender{Sponsor: 7, Named: true, Released: true}
		f.send(released, members(0))
		restarted := emptyFeed(t)
		restarted.Load(f.now, f.Save(f.now))
		if n := restarted.passed(stranger, members); n != 50 {
			t.Errorf("%d of 50 passed", n)
		}
		if n := restarted.passed(released, same(`"note": "other pills for sale right here"`)); n != 3 {
			t.Errorf("%d of 50 with another text passed", n)
		}
	})
}

func TestSlowStartDoublesWithUseAndNotWithTime(t *testing.T) {
	f := newFeed(t)
	spun := func() *text.Finding { return f.send(stranger, `"note": "`+nonsense(6)+`"`) }
	spun()
	f.now = f.now.Add(30 * 24 * time.Hour)
	within := map[time.Duration]int{}
	for range 100 {
		var wait time.Duration
		if found := spun(); found != nil {
			wait = found.Due.Sub(f.now)
		}
		for _, minutes := range []time.Duration{0, 10, 20, 30} {
			if wait <= minutes*time.Minute+2*time.Second {
				within[minutes]++
			}
		}
	}
	if got := fmt.Sprint(within[0], within[10], within[20], within[30]); got != "2 5 11 23" {
		t.Errorf("after one early event, %s went at once and within 10, 20 and 30 minutes", got)
	}
	if found := f.send(named, `"note": "`+nonsense(6)+`"`); found != nil {
		t.Errorf("a named publisher's new text: %+v", found)
	}
}

func TestWhatOthersDoInAFieldIsNoSign(t *testing.T) {
	f := newFeed(t)
	for sponsor := range uint64(3) {
		bulletin := `"story": "` + nonsense(20) + `", "url": "https://` + strings.TrimSpace(nonsense(1)) + `.org/"`
		f.passed(text.Sender{Sponsor: 1 + sponsor}, same(bulletin))
	}
	for i := range 50 {
		if found := f.send(stranger, `"url": "https://own.org/", "story": "`+[]string{advert, nonsense(20)}[i%2]+`"`); found != nil {
			t.Fatalf("%+v", found)
		}
	}
	for _, members := range []string{`"story": "go to shop.example"`, `"url": "visit this pills.example"`, `"note": "buy our pills"`} {
		if n := f.passed(named, same(members)); n > 3 {
			t.Errorf("%d of 50 passed with %s", n, members)
		}
	}
}

func TestStationsMayEachHaveATextAndALinkOfTheirOwn(t *testing.T) {
	for _, own := range []func() string{func() string { return nonsense(7) }, func() string { return "https://" + nonsense(1)[1:] + ".org/" }} {
		f, about := emptyFeed(t), []string{own(), own(), own(), own(), own()}
		for i := range 100 {
			if found := f.send(text.Sender{Sponsor: uint64(1 + i%5), Paced: true}, `"about": "`+about[i%5]+`"`); found != nil {
				t.Fatalf("%+v", found)
			}
		}
	}
}

func TestOneCampaignDoesNotExcuseTheNext(t *testing.T) {
	young, old := emptyFeed(t), newFeed(t)
	for sponsor := range uint64(5) {
		from := text.Sender{Sponsor: 10 + sponsor}
		old.passed(from, same(`"site": "north weir"`))
		old.now = old.now.Add(time.Hour)
		if n := old.passed(from, same(`"note": "`+nonsense(6)+nonsense(1)+`.example"`)); n > 3 {
			t.Errorf("%d of 50 of senior %d passed", n, sponsor)
		}
		if n := young.passed(from, same(`"note": "`+nonsense(6)+`"`)); n > 3 {
			t.Errorf("%d of 50 of founder %d passed", n, sponsor)
		}
	}
}

func TestALinkIsRepeatedWhereOthersSendEachOfTheirsOnce(t *testing.T) {
	f := newFeed(t)
	for i := range uint64(30) {
		f.send(text.Sender{Sponsor: 1 + i%3}, `"story": "`+nonsense(8)+`.org"`)
	}
	if n := f.passed(named, same(`"story": "north weir shop.example"`)); n != 2 {
		t.Errorf("%d of 50 passed", n)
	}
}

func TestAMemoHidesNoAdvert(t *testing.T) {
	f, fast := newFeed(t), named
	fast.Memo = new(text.Memo)
	for range 1000 {
		f.send(fast, `"site": "north weir", "note": "`+nonsense(1)+`"`)
	}
	if n := f.passed(fast, same(`"site": "north weir", "note": "`+advert+`"`)); n != 3 {
		t.Errorf("%d of 50 passed", n)
	}
}

func TestMemoryIsBounded(t *testing.T) {
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	f, before := emptyFeed(t), heap()
	for i := range 10_000 {
		words := nonsense(20)
		f.send(text.Sender{Sponsor: uint64(i), Paced: true}, fmt.Sprintf(`"field%d": "%s"`, i, words))
		if i%2 == 0 {
			f.send(text.Sender{Sponsor: 1 << 40, Released: true}, `"a": "`+words+`"`)
		}
	}
	if grown := heap() - before; grown > 8<<20 {
		t.Errorf("200,000 words from 10,000 sponsors take %d bytes", grown)
	}
	runtime.KeepAlive(f)
}

func FuzzJudge(f *testing.F) {
	for _, seed := range []string{advert, "http://..a/ +1 (202) 555-0147.", "a1b2c3d4e5f6g7 dot com", "便ー宜1a\xff", `[{"a.b.c": "\ud800"}]`, "weir-sealed/1\n\x7f"} {
		f.Add(seed)
	}
	w := text.NewWatcher()
	f.Fuzz(func(_ *testing.T, s string) {
		// Not every string can be a name or a value, but each can be a payload.
		e, _ := event.New(map[string]event.Value{s: event.String(s)})
		e, _ = e.WithPayload([]byte(s))
		w.Judge(time.Unix(0, 0), stranger, []event.Event{e}, nil)
	})
}

// BenchmarkLongText shows whether some shape of text takes more than linear time.
func BenchmarkLongText(b *testing.B) {
	for _, unit := range []string{"123456789,", "+1 202 555 0147; ", "a.", "a.com ", "a ", "xyz1", "word ", "便宜", "\u0301", "\ufdfa", "[", `{"a":`, " dot "} {
		for _, size := range []int{16 << 10, 250 << 10} {
			b.Run(fmt.Sprintf("%+q/%d", unit, size), func(b *testing.B) {
				e, err := event.Event{}.WithPayload([]byte(strings.Repeat(unit, size/len(unit))))
				if err != nil {
					b.Fatal(err)
				}
				w := text.NewWatcher()
				b.SetBytes(int64(size))
				for b.Loop() {
					w.Judge(time.Unix(0, 0), named, []event.Event{e}, nil)
				}
			})
		}
	}
}

func TestAnIDMakesNoNewCellExceptForALink(t *testing.T) {
	for note, want := range map[string]int{advert: 0, advert + " shop.example": 8} {
		f := newFeed(t)
		var events []event.Event
		for range 10 {
			events = append(events, f.event(`"note": "`+note+`"`))
		}
		if found := f.Judge(f.now, named, events, []string{"at"}); len(found) != want {
			t.Errorf("%d of 10 with %q are suspect, want %d", len(found), note, want)
		}
	}
}

func TestAFewTagsAreNoText(t *testing.T) {
	tags := func(words string) string { return `["` + strings.Join(strings.Fields(words), `","`) + `"]` }
	own, f := `"tags": `+tags(nonsense(12)), emptyFeed(t)
	for i := range 400 {
		for sponsor, members := range []string{own, `"tags": ["others"]`} {
			if found := f.send(text.Sender{Sponsor: uint64(sponsor + 1), Paced: true}, members); found != nil {
				t.Fatalf("event %d of publisher %d: %+v", i, sponsor, found)
			}
		}
	}
	for _, members := range []string{
		`"tags": ` + tags(nonsense(13)), `"a": ` + tags(nonsense(8)) + `, "b": ` + tags(nonsense(8)), `"tags": ` + tags("cheap watches at watches.example"),
		`"tags": ["` + advert + `"]`, `"links": ["https://watches.example"]`, `"links": [{"rel": "item", "href": "https://watches.example"}]`,
	} {
		if n := emptyFeed(t).passed(text.Sender{Sponsor: 1, Memo: new(text.Memo)}, same(members)); n > 3 {
			t.Errorf("%s passed %d times", members, n)
		}
	}
	if n := newFeed(t).passed(stranger, same(`"site": `+tags(advert))); n > 3 {
		t.Errorf("tags where others have a string passed %d times", n)
	}
}
