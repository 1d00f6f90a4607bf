package sweeps

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/weir-relay/weir/event"
)

// A Job is ordinary work that looks like abuse, among the everyday traffic of its type.
type Job struct {
	Name string
	// Trajectory says that only a quantity rises or a thing moves, which is never held.
	Trajectory bool
	write      func(*script)
}

// Jobs lists every job.
var Jobs = []Job{
	{"rivers rise in a flood", true, riverFlood},
	{"a flash flood, with level and flow", true, flashFlood},
	{"a lorry on a straight road", true, lorry},
	{"a diagonal flight", true, diagonalFlight},
	{"a battery charges", true, charging},
	{"a job's progress", true, progress},
	{"numbered meters of one invite start", true, meters},
	{"one warning to 150 counties", false, warning},
	{"a price list in all sizes", false, priceList},
	{"a ladder of quotes", false, quotes},
	{"a monitor polls 500 hosts", false, monitor},
	{"a gateway for 200 stations", false, gateway},
	{"a load test", false, loadTest},
}

// Trace makes up the job's traffic.
func (j Job) Trace(seed uint64) []Line {
	s := &script{Rand: rand.New(rand.NewPCG(seed, 0))}
	j.write(s)
	return Merge(s.lines)
}

// A script collects lines in any order. Its times are in seconds.
type script struct {
	*rand.Rand
	lines  []Line
	invite string // of the lines to come
}

func (s *script) send(at float64, publisher, members string, values ...any) {
	e, err := event.ParseJSON(fmt.Appendf(nil, "{"+members+"}", values...))
	if err != nil {
		panic(err) // the members are constants of this file
	}
	s.lines = append(s.lines, Line{Time: clock(at), Publisher: publisher, Invite: s.invite, Type: "feed", Event: e})
}

func clock(seconds float64) time.Time {
	return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(seconds * float64(time.Second)))
}

func (s *script) about(mean, spread float64) float64 { return mean + spread*s.NormFloat64() }

func (s *script) oneOf(names ...string) string { return pick(s.Rand, names) }

// skewed returns a number below n, and most often a small one.
func (s *script) skewed(n int) int { return int(float64(n) * math.Pow(s.Float64(), 4)) }

func numberedName(prefix string, n int) string { return fmt.Sprint(prefix, "-", n) }

func riverFlood(s *script) {
	for g := range 60 {
		name, level := numberedName("gauge", g), 0.3+1.7*s.Float64()
		for quarter := range 160 {
			level = s.about(level, 0.004)
			if g%10 == 0 && quarter >= 100 {
				level += s.about(0.06, 0.005)
			}
			at := float64(900*quarter + g)
			s.send(at, name, `"station":%q,"time":%q,"level_m":%.2f`, name, clock(at).Format(time.RFC3339), level)
		}
	}
}

func flashFlood(s *script) {
	for g := range 30 {
		base, width := 0.3+s.Float64(), 4+8*s.Float64()
		for minute := range 200 {
			level := s.about(base, 0.01)
			if g < 3 {
				level += 5 * math.Exp(-math.Pow(float64(minute-160-5*g)/20, 2))
			}
			s.send(float64(60*minute+g), numberedName("gauge", g), `"level_m":%.2f,"flow":%.1f`, level, width*math.Pow(level, 1.6))
		}
	}
}

func lorry(s *script) {
	const position = `"lat":%.4f,"lon":%.4f,"speed":%.0f,"heading":%d`
	for van := range 15 {
		lat, lon := s.about(48.1, 0.1), s.about(11.6, 0.15)
		for i := range 300 {
			lat, lon = s.about(lat, 0.002), s.about(lon, 0.003)
			s.send(float64(30*i+van), numberedName("van", van), position, lat, lon, max(0, s.about(25, 18)), s.IntN(360))
		}
	}
	for i := range 80 {
		s.send(float64(6000+30*i), "lorry", position, s.about(47.95, 0.0001), 11.2+0.01*float64(i), 80.0, 90)
	}
}

// diagonalFlight has aircraft circle over three fields, and one climb across them all.
func diagonalFlight(s *script) {
	const position = `"lat":%.4f,"lon":%.4f,"feet":%.0f,"knots":%.0f`
	for plane := range 18 {
		field, feet := float64(plane%3), 1000+8000*s.Float64()
		for i := range 250 {
			north, east := math.Sincos(float64(i+17*plane) / 12)
			s.send(float64(10*i+plane), numberedName("plane", plane), position, 50+field+north/5, 8+math.Mod(2*field, 3)+east/4, s.about(feet, 30), s.about(110, 8))
		}
	}
	for i := range 150 {
		x := float64(i) / 150
		s.send(1700+5*float64(i), "jet", position, 49.8+2.4*x, 7.8+2.4*x, 1000+9000*x, 140+200*x)
	}
}

func charging(s *script) {
	const state = `"percent":%.0f,"volts":%.1f,"amps":%.1f,"celsius":%.1f`
	for car := range 25 {
		percent := 35 + 60*s.Float64()
		for minute := range 200 {
			percent -= s.Float64() / 5
			s.send(float64(60*minute+car), numberedName("car", car), state, percent, s.about(330+0.7*percent, 1), -40*s.Float64(), s.about(22, 3))
		}
	}
	for i := range 100 {
		percent := float64(i + 1)
		s.send(9000+25*percent, "charging", state, percent, 330+0.7*percent, 200-1.8*percent, 18+percent/5)
	}
}

func progress(s *script) {
	report := func(at int, worker, job, kind string, percent int) {
		s.send(float64(at+percent), worker, `"job":%q,"kind":%q,"percent":%d,"state":%q`, job, kind, percent, []string{"running", "done"}[percent/100])
	}
	for job := range 900 {
		kind := s.oneOf("render", "export", "scan")
		for _, percent := range append(s.Perm(100)[:3], 100) {
			report(20*job, numberedName("worker", job%10), numberedName("job", job), kind, percent)
		}
	}
	for i := range 3 * 101 {
		report(14000+200*(i/101), "newcomer", numberedName("long", i/101), "render", i%101)
	}
}

func meters(s *script) {
	const reading = `"slot":%d,"battery":%d,"firmware":%q,"watts":%.0f,"volts":%d`
	for old, slot := range s.Perm(300)[:30] {
		for minute := range 120 {
			s.send(float64(60*minute+s.IntN(50)), numberedName("old", old), reading, slot, 20+s.IntN(81), s.oneOf("3.0", "3.2", "4.0"), math.Exp(s.about(5, 1)), 224+s.IntN(15))
		}
	}
	s.invite = "meters"
	for meter := range 100 {
		watts, volts := 0.0, 230 // from the factory
		for minute := range 20 {
			if minute >= 3 {
				watts, volts = math.Exp(s.about(5, 1)), 224+s.IntN(15)
			}
			s.send(5000+float64(meter)/2+float64(60*minute), numberedName("new", meter), reading, 100+meter, 100, "4.0", watts, volts)
		}
	}
}

func warning(s *script) {
	const notice = `"state":"state-%d","county":"county-%d","kind":%q,"severity":%d,"text":%q`
	for minute := range 4000 {
		county, kind := s.skewed(240), s.oneOf("road", "water", "power", "fire")
		text := fmt.Sprintf("%s crew at exit %d, expect delays before %d:30", kind, s.IntN(90), s.IntN(24))
		s.send(float64(60*minute), numberedName("office", county%20), notice, county/30, county, kind, 1+s.skewed(3), text)
	}
	for county := range 150 {
		s.send(200_000+float64(county)/20, "agency", notice, county/30, county, "water", 4, "The dam has failed. Leave low ground now, and do not drive through floods.")
	}
}

func priceList(s *script) {
	const offer = `"model":"shoe-%d","price":%d,"colour":%q,"size":%d,"in_stock":%t`
	colours, prices := []string{"black", "brown", "grey", "green"}, s.Perm(60)
	list := func(at float64, shop string, model, size int, inStock float64) {
		s.send(at, shop, offer, model, 39+10*(prices[model]%17), colours[model%4], size, s.Float64() < inStock)
	}
	for i := range 4000 {
		list(float64(30*i), numberedName("shop", s.IntN(12)), s.IntN(60), max(35, min(47, int(s.about(41.5, 2.5)))), 0.8)
	}
	for i := range 60 * 13 {
		list(90_000+float64(i)/100, "newcomer", i/13, 35+i%13, 0.95)
	}
}

func quotes(s *script) {
	const order = `"symbol":%q,"side":%q,"price":%.2f,"size":%d`
	sides := []string{"buy", "sell"}
	for second := range 4000 {
		s.send(float64(second), numberedName("trader", s.IntN(15)), order, s.oneOf("V", "W", "X", "Y", "Z"), s.oneOf(sides...), s.about(100, 1), pick(s.Rand, []int{1, 5, 10, 50, 100, 200, 500}))
	}
	for i := range 10 * 40 {
		rung := i % 40
		s.send(float64(3000+60*(i/40))+float64(rung)/100, "maker", order, "V", sides[rung/20], 99+float64(rung)/20, 100)
	}
}

func monitor(s *script) {
	probe := func(at float64, by string, host int, failures float64) {
		status := 200
		if s.Float64() < failures {
			status = pick(s.Rand, []int{500, 502, 503})
		}
		s.send(at, by, `"host":"node-%03d","up":%t,"status":%d,"ms":%.0f`, host, status == 200, status, math.Exp(s.about(1.5+0.4*float64(host%5), 0.3)))
	}
	for second := range 3000 {
		host := s.skewed(500)
		probe(float64(second), numberedName("agent", host%25), host, 0.5)
	}
	for i := range 6 * 500 {
		probe(float64(2500+60*(i/500))+float64(i%500)/10, "monitor", i%500, 0.01)
	}
}

// gateway brings 200 stations from all over the map, where the first 20 lie in one corner.
func gateway(s *script) {
	for station := range 220 {
		by, from, span := numberedName("station", station), 0, 2.0
		if station >= 20 {
			by, from, span = "gateway", 170, 10
		}
		lat, lon := 45+span*s.Float64(), 5+span*s.Float64()
		for round := from; round < 180; round++ {
			s.send(float64(600*round)+float64(station)/50, by, `"station":"S%03d","lat":%.3f,"lon":%.3f,"celsius":%.1f,"humidity":%d`,
				station, lat, lon, s.about(60-lat+5*math.Sin(float64(round)/23), 1), 40+s.IntN(55))
		}
	}
}

// loadTest has eight workers of one invite send random values as fast as they may.
func loadTest(s *script) {
	s.invite = "load"
	for i := range 6000 {
		s.send(float64(i)/2000, numberedName("worker", i%8), `"seq":%d,"device":"device-%d","x":%.3f,"y":%.3f,"request":"%016x","filler":"lorem ipsum dolor sit amet"`,
			i/8, s.IntN(100), s.Float64(), s.Float64(), s.Uint64())
	}
}
