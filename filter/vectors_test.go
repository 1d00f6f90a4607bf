package filter

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTheProtocolsFilterVectors(t *testing.T) {
	page, err := os.ReadFile("../docs/reference/protocol.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "### Filter vectors")
	lines := regexp.MustCompile(`(?m)^([a-z]+)  +(.*)$`).FindAllStringSubmatch(section, -1)
	if len(lines) < 2 {
		t.Fatal("the page has no vectors")
	}
	e, by := jsonEvent(t, lines[0][2]), &Signer{Name: "usgs"}
	valueOf := func(text string) string {
		f, err := Parse(text)
		if err != nil {
			return "invalid"
		}
		opposite, err := Parse("NOT (" + text + ")")
		switch {
		case err != nil:
			return err.Error()
		case f.Match(e, by):
			return "true"
		case opposite.Match(e, by):
			return "false"
		default:
			return "unknown"
		}
	}
	for _, line := range lines[1:] {
		if got := valueOf(line[2]); got != line[1] {
			t.Errorf("%s is %s, but the page says %s", line[2], got, line[1])
		}
	}
}
