package topic

import (
	"slices"
	"strings"
	"testing"
)

func TestTypes(t *testing.T) {
	for name, want := range map[string]string{
		"weather": "weather", "weather/oslo": "weather", "alert.fire/a.b": "alert.fire",
		"/a": "mqtt", "$x/a": "mqtt", "a b/c": "mqtt", "a./b": "mqtt", "a..b": "mqtt", "*/a": "mqtt", "é": "mqtt",
		strings.Repeat("a", 256): "mqtt", strings.Repeat("a.", 16) + "a": "mqtt",
		"#": "*", "+/a": "*", "weather/#": "weather", "/#": "mqtt",
	} {
		if got := FilterType(name); got != want || want != "*" && TypeOf(name) != want {
			t.Errorf("%q has the type %q, want %q", name, got, want)
		}
	}
}

func TestValidity(t *testing.T) {
	for _, c := range []struct {
		texts        []string
		name, filter bool
	}{
		{[]string{"a", "/", "a//b", " ", "$x", "é/ü", strings.Repeat("a", MaxName), strings.Repeat("/", MaxLevels-1)}, true, true},
		{[]string{"#", "+", "+/+", "a/#", "/+/#"}, false, true},
		{[]string{"", "a#", "a/b+", "#/a", "a/#/", "++", "a\x00", "a\n", "\u0085", "é\uffff", "\xff", "\xed\xa0\x80",
			strings.Repeat("a", MaxName+1), strings.Repeat("/", MaxLevels)}, false, false},
	} {
		for _, text := range c.texts {
			if name, filter := CheckName(text), CheckFilter(text); (name == nil) != c.name || (filter == nil) != c.filter {
				t.Errorf("%.20q: as a name %v, as a filter %v", text, name, filter)
			}
		}
	}
}

// spell returns every valid text of up to n of the given levels.
func spell(n int, check func(string) error, levels ...string) (texts []string) {
	for last := levels; n > 0; n-- {
		var next []string
		for _, text := range last {
			if check(text) == nil {
				texts = append(texts, text)
			}
			for _, level := range levels {
				next = append(next, text+"/"+level)
			}
		}
		last = next
	}
	return texts
}

// matchByStandard follows section 4.7 of MQTT 5.
func matchByStandard(filter, name string) bool {
	if name[0] == '$' && (filter[0] == '#' || filter[0] == '+') {
		return false
	}
	want, have := strings.Split(filter, "/"), strings.Split(name, "/")
	for i, level := range want {
		if level == "#" {
			return true
		}
		if i == len(have) || level != "+" && level != have[i] {
			return false
		}
	}
	return len(want) == len(have)
}

func TestMatchAndOverlap(t *testing.T) {
	names, filters := spell(3, CheckName, "a", "", "$s", "z"), spell(3, CheckFilter, "a", "", "$s", "+", "#")
	matched := map[string][]string{}
	for _, f := range filters {
		for _, name := range names {
			if want := matchByStandard(f, name); Match(f, name) != want {
				t.Fatalf("Match(%q, %q) is not %v", f, name, want)
			} else if want {
				matched[f] = append(matched[f], name)
			}
		}
	}
	for _, a := range filters {
		for _, b := range filters {
			if want := slices.ContainsFunc(matched[a], func(name string) bool { return Match(b, name) }); Overlap(a, b) != want {
				t.Fatalf("Overlap(%q, %q) is not %v", a, b, want)
			}
		}
	}
}
