package policies

import (
	"fmt"
	"math"
	"net/netip"
	"strings"
	"testing"

	"github.com/weir-relay/weir/blacklist"
)

const (
	aZone      = "[[blacklist.zone]]\nname = 'bl.example'\n"
	aKey       = "[[dns.key]]\nname = 'k'\nsecret_file = 's'\nupdate = true\n"
	aType      = "[[type]]\nname = 'a'\n"
	attributes = aType + "[type.attributes]\n"
)

// In each file the line at fault ends in "#!".
var badFiles = []struct{ text, want string }{
	{"[blackhole]\nmax_shar = 0.5 #!", `blackhole.max_shar: unknown key; did you mean "max_share"?`},
	{"\n[blakchole] #!\nmode = 'off'", `did you mean "blackhole"?`},
	{"[schema]\nMode = 'off' #!", `did you mean "mode"?`},
	{"[schema]\nzzz = 1 #!\naaa = 1", "schema.zzz: unknown key; use mode"},
	{"\nmax_share = 0.5 #!", "under [blackhole] or [type.blackhole]"},
	{aZone + "threshold = 2 #!", "under [blacklist]"},
	{"[schema]\nextends = 'hardened' #!", "top of the file"},
	{"\nextends = 'hard' #!", `"default", "observe" or "hardened"`},
	{"\nextends = 1 #!", "a string in quotes"},

	{"[floodwatch]\nhold = 'all' #!", `"strangers", "everyone" or "nobody"`},
	{aType + "floodwatch.hold = 'all' #!", "not a choice"},
	{aType + "floodwatch.hold_for = '1d' #!", "under [floodwatch]"},
	{"[floodwatch]\nhold_for = '31d' #!", "out of range"},
	{"[floodwatch]\nmax_tags = -1 #!", "out of range"},
	{aType + "floodwatch.max_tags = -1 #!", "out of range"},
	{"[floodwatch]\nhold_size = 0 #!", "out of range"},
	{"[floodwatch]\nhold_total = '1MiB' #!", "lower hold_size"},
	{"[floodwatch]\nhold_size = '1GiB' #!", "raise hold_total"},
	{"[greylist]\nmode = 'on' #!", "not a choice"},
	{"[greylist]\ndelay = '2d' #!", "out of range"},
	{"[enrolment]\nrate = 0 #!", "above 0"},
	{"[enrolment]\nburst = 0 #!", "out of range"},
	{"[enrolment]\nopen = true #!", "give them grants"},
	{"[enrolment]\npublish = [\n'a',\n'b:', #!\n]", "no filter after its colon"},
	{"[enrolment]\nsubscribe = ['a: x >'] #!", "in the filter of the grant"},
	{"[enrolment]\npublish = [" + strings.Repeat("'a',", maxGrants+1) + "] #!", "at most 256 grants"},
	{"[enrolment]\nper_prefix = 0 #!", "out of range"},
	{"[enrolment]\ndifficulty = -1 #!", "from 0 to 32"},
	{"[enrolment]\nmax_difficulty = 33 #!", "from 0 to 32"},
	{"[enrolment]\ndifficulty = 30 #!", "raise max_difficulty"},
	{"[enrolment]\nmax_difficulty = 8 #!", "lower difficulty"},
	{"[enrolment]\nprobation_events = 0 #!", "out of range"},
	{"[enrolment]\nevents = 0.5 #!", "lower probation_events"},
	{"[enrolment]\nttl = '10ms' #!", "out of range"},

	{"[blacklist]\ntimeout = 2s #!", "in quotes"},
	{"[schema]\nmode = 'off'\nmode = 'off' #!", "once"},
	{"[schema]\n\n[schema] #!", "once"},
	{"\n{\"schema\": 1} #!", "not valid TOML"},
	{"\nx = " + strings.Repeat("[", 20_000) + " #!", "not valid TOML"},
	{"\n" + strings.Repeat("x.", 5000) + "x = 1 #!", "unknown key"},

	{"[connections]\nmax = '10' #!", `found the string "10"; write a whole number`},
	{"[connections]\nmax = 1.5 #!", "whole number"},
	{"[connections]\nmax = 0 #!", "from 1 to"},
	{"[connections]\nrate = 0 #!", "above 0"},
	{"[connections]\nkeepalive = 10 #!", `such as "10s"`},
	{"[connections]\nkeepalive = 'soon' #!", "not a duration"},
	{"[connections]\nkeepalive = '999ms' #!", "from 1s"},
	{"\nconnections = 5 #!", "headed [connections]"},
	{"[subscribers]\nqueue = 1000 #!", "from 1MiB"},
	{"[subscribers]\nqueue = '64M' #!", "not a size"},
	{"[subscribers]\nqueue = '1GiB' #!", "raise total_queue"},
	{"[ratelimit]\nmode = 'on' #!", `use "enforce", "observe" or "off"`},
	{"[ratelimit]\nipv4_prefix = 33 #!", "to 32"},
	{"[ratelimit]\nexempt = '::1' #!", "square brackets"},
	{"[ratelimit]\nexempt = [\n'::1',\n'host.example', #!\n]", "an address"},
	{"\nratelimit.prefix = { events = -1 } #!", "ratelimit.prefix.events: -1 is out of range"},
	{"[ratelimit.sponsor]\nevents = inf #!", "finite"},
	{"[blackhole]\nmax_share = nan #!", "finite"},
	{"[blackhole]\nmax_share = 90 #!", "at most 1"},
	{"[blackhole]\nstanding = 'drop' #!", `"report" or "cut"`},
	{"[floodwatch]\nmode = true #!", "found true"},

	{"[blacklist]\nthreshold = 0 #!", "from 1"},
	{"[blacklist]\non_failure = 'deny' #!", `"allow" or "refuse"`},
	{"[blacklist]\nserve = 'a b' #!", "not a DNS name"},
	{"[dns]\nttl = '10ms' #!", "from 1s"},
	{"[dns]\nnameservers = [] #!", "from 1 to 16"},
	{"[dns]\nnameservers = ['NS.domain.bl.weir.internal.'] #!", "inside a served zone"},
	{"\n[[dns.key]] #!\nname = 'k'\nupdate = true", "has no secret"},
	{"\n[[dns.key]] #!\nname = 'k'\nsecret_file = 's'", "allows nothing"},
	{aKey + "secret = 'c2VjcmV0' #!", "secret_file"},
	{aKey + "algorithm = 'hmac-md5' #!", `"hmac-sha256"`},
	{aKey + "zones = ['ipv4'] #!", `"ip4", "ip6", "id" or "domain"`},
	{aKey + "notify = ['192.0.2.53'] #!", "set transfer = true"},
	{aKey + "transfer = true\nnotify = ['192.0.2.53:0'] #!", "not a server"},
	{aKey + "[[dns.key]]\nname = 'K.' #!\nsecret_file = 's'\nupdate = true", "two keys"},
	{"[blacklist]\ndeny = [\n'10.0.0.1',\n'10.0.0.1/8', #!\n]", `write "10.0.0.0/8"`},
	{"\n[blacklist.zone] #!\nname = 'a'", "headed [[blacklist.zone]]"},
	{aZone + "[[blacklist.zone]] #!\nweight = 2", "name is missing"},
	{aZone + "[[blacklist.zone]]\nname = 'BL.example.' #!", "given twice"},
	{"[[blacklist.zone]]\nname = 'bl.example=127.0.0.2*3' #!", "their own keys"},
	{aZone + "server = '127.0.0.1:99999' #!", "not a server"},
	{aZone + "server = '127.0.0' #!", "not a server"},
	{aZone + "checks = ['ip'] #!", `"address", "identity" or "domain"`},
	{aZone + "checks = [] #!", "checks nothing"},
	{aZone + "weight = 0 #!", "never counts"},
	{aZone + "mask = 256 #!", "0 to 255"},
	{aZone + "answers = ['127.0.0.2-7'] #!", "not an answer pattern"},
	{aZone + "label = \"a\\nb\" #!", "one line"},

	{"\n[type] #!\nname = 'a'", "headed [[type]]"},
	{aType + "[[type]] #!\nopen = true", "no name"},
	{aType + "[[type]]\nname = 'a' #!", "declared twice"},
	{"[[type]]\nname = 'a.*' #!", "wildcard"},
	{"[[type]]\nname = '*' #!", "top-level"},
	{"type = [\n{ name = 'a' },\n{ name = 'b', open = 'yes' }, #!\n]", "true or false"},
	{aType + "retain = '-1h' #!", "negative"},
	{aType + "[type.blacklist] #!\nmode = 'off'", "listings judge connections, which have no type"},
	{aType + "[type.blackhole]\nmax_share = 1\n[[type]]\nname = 'b'\n[type.blackhole]\nmax_share = 2 #!", "at most 1"},
	{aType + "[type.schema]\nmode = '' #!", "not a choice"},
	{aType + "[type.floodwatch]\nmode = 'x' #!", "not a choice"},
	{aType + "[type.ratelimit]\nburst = -1 #!", "out of range"},
	{attributes + "x = 'int' #!", "a declaration such as"},
	{attributes + "x = { min = 1 } #!", "no type"},
	{attributes + "x = { type = 'integer' } #!", "integer"},
	{attributes + "x = { type = 'int', min = 2, max = 1 } #!", "above max"},
	{attributes + "x = { type = 'float', min = nan } #!", "finite"},
	{attributes + "x = { type = 'int', values = ['a'] } #!", "not of type int"},
	{attributes + "x = { type = 'int', values = [] } #!", "empty"},
	{attributes + "x = { type = 'time', values = [2026-01-01T00:00:00Z] } #!", "in quotes"},
	{attributes + "'a.b' = { type = 'int', requird = true } #!", `did you mean "required"?`},
	{attributes + "geo.lat = { type = 'float' } #!", "quote the whole name"},
	{attributes + "geo.type = { type = 'string' } #!", "quote the whole name"},
}

func TestErrorsNameLineAndFix(t *testing.T) {
	for _, bad := range badFiles {
		before, _, _ := strings.Cut(bad.text, "#!")
		at := fmt.Sprintf("p.toml: line %d: ", 1+strings.Count(before, "\n"))
		for name, encode := range encodings {
			_, err := Parse("p.toml", encode(bad.text))
			if err == nil || !strings.HasPrefix(err.Error(), at) || !strings.Contains(err.Error(), bad.want) {
				t.Errorf("%.200q in %s\n got %v\nwant %s… %s", bad.text, name, err, at, bad.want)
				break
			}
		}
	}
}

func TestValidate(t *testing.T) {
	for want, change := range map[string]func(*Policy){
		"blackhole.max_share":      func(p *Policy) { p.BlackHole.MaxShare = math.NaN() },
		"ratelimit.sponsor.events": func(p *Policy) { p.RateLimit.Sponsor.Events = math.NaN() },
		"ratelimit.exempt[0]":      func(p *Policy) { p.RateLimit.Exempt[0] = netip.Prefix{} },
		"blacklist.deny[0]":        func(p *Policy) { p.Blacklist.Deny = make([]blacklist.Entry, 1) },
		"blacklist.zone[0].name":   func(p *Policy) { p.Blacklist.Zones = make([]blacklist.Zone, 1) },
		"connections.max":          func(p *Policy) { *p = Policy{} },
	} {
		p := Default()
		if err := p.Validate(); err != nil {
			t.Fatal(err)
		}
		change(p)
		if err := p.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
}
