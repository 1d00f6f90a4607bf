package lists

import (
	"slices"
	"strings"
	"testing"
)

var someID = strings.Repeat("abcd", 13)

func key(t testing.TB, text string) Key {
	t.Helper()
	k, err := ParseKey(text)
	if err != nil {
		t.Fatal(err)
	}
	return k
}

func TestKeysAsText(t *testing.T) {
	for text, want := range map[string]string{
		"192.0.2.7/32":          "192.0.2.7",
		"::ffff:192.0.2.0/120":  "192.0.2.0/24",
		"0.0.0.0/0":             "0.0.0.0/0",
		"2001:DB8:0::/32":       "2001:db8::/32",
		"fe80::1%eth0":          "fe80::1",
		strings.ToUpper(someID): someID,
		"Spam.Example.":         "spam.example",
		".spam.example":         "spam.example",
		"*.spam.example":        "*.spam.example",
		"=xn--bcher-kva.test":   "=xn--bcher-kva.test",
		".example":              ".example",
		"*.example":             "*.example",
	} {
		k := key(t, text)
		if k.String() != want || key(t, want) != k || pathOf(k).key() != k {
			t.Errorf("%q is read as %q, want %q and the same key back", text, k, want)
		}
	}
	for text, want := range map[string]string{
		"":               "not an address",
		"alice":          "not an address",
		"192.0.2.256":    "not an address",
		"192.0.2.7/24":   `write "192.0.2.0/24"`,
		"bücher.example": "xn--",
		"=192.0.2.7":     "not a domain",
		"*.":             "not a domain",
		"*.*.example":    "not a domain",
		"=a b.example":   "not a domain",
	} {
		if _, err := ParseKey(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestOwners(t *testing.T) {
	for text, want := range map[string][]string{
		"192.0.2.7":     {"7.2.0.192"},
		"192.0.2.0/24":  {"*.2.0.192"},
		"192.0.2.6/31":  {"6.2.0.192", "7.2.0.192"},
		"198.18.0.0/15": {"*.18.198", "*.19.198"},
		"0.0.0.0/0":     {"*"},
		"2001:db8::/31": {"*.8.b.d.0.1.0.0.2", "*.9.b.d.0.1.0.0.2"},
		"2001:db8::f":   {"f." + strings.Repeat("0.", 23) + "8.b.d.0.1.0.0.2"},
		someID:          {someID},
		"spam.example":  {"spam.example", "*.spam.example"},
		"=spam.example": {"spam.example"},
	} {
		k := key(t, text)
		if got := k.Owners(); !slices.Equal(got, want) || k.OwnerCount() != len(want) {
			t.Errorf("%s has the %d owners %q, want %q", text, k.OwnerCount(), got, want)
		}
		for _, owner := range want {
			part, err := ParseOwner(k.Zone(), strings.ToUpper(owner))
			if err != nil || !slices.Equal(part.Owners(), []string{owner}) {
				t.Errorf("%s is read as %v, %v", owner, part, err)
			}
		}
	}
	for zone, owners := range map[Zone][]string{
		IP4:     {"", "2.0.192", "07.2.0.192", "256.2.0.192", "+7.2.0.192", "*.7.2.0.192", "1.7.2.0.192", "7..0.192"},
		IP6:     {"1.0.0.2", "*.10.0.2", "*.g.2"},
		IDs:     {"test", "spam.example"},
		Domains: {"", "*", "a.*.example"},
	} {
		for _, owner := range owners {
			if k, err := ParseOwner(zone, owner); err == nil {
				t.Errorf("%q in %s is read as %v", owner, zone, k)
			}
		}
	}
}
