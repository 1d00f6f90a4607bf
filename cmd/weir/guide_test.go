package main

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/weir-relay/weir/internal/testing/testbed"
)

var (
	guideBlock = regexp.MustCompile("(?ms)^```(sh|text)\n(.*?)^```")
	keepsGoing = regexp.MustCompile(`^weir (up|relay|sub)\b`)
	hasStarted = regexp.MustCompile(`(?m)^(ready|subscribed)`)
)

// TestRiverGaugeGuide types the guide's commands in order. A relay or a subscriber is left running, as in
// another terminal. Each block of text must be what the last command has printed, or come in such a terminal.
func TestRiverGaugeGuide(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	u := newUser(t)
	guide := strings.ReplaceAll(read(t, "../../docs/river-gauges.md"), "127.0.0.1:7461", reserve(t, 220))
	var terminals []*process // those started since the last was looked at
	var printed string
	checked := 0
	for i, block := range guideBlock.FindAllStringSubmatch(guide, -1) {
		text := strings.TrimSpace(block[2])
		t.Log(text)
		switch reason := refusedAs.FindStringSubmatch(text); {
		case block[1] == "text" && printed != "":
			if strings.TrimSpace(printed) != text {
				t.Fatalf("the command has printed\n%s", printed)
			}
			printed, checked = "", checked+1
		case block[1] == "text":
			await(t, regexp.MustCompile(regexp.QuoteMeta(text)), func() (all string) {
				for _, p := range terminals {
					all += p.stdout() + p.stderr()
				}
				return all
			})
			terminals, checked = nil, checked+1
		case keepsGoing.MatchString(text):
			if startsUp.MatchString(text) {
				text += " " + strings.Join(onFreePort, " ")
			}
			p := u.start(fmt.Sprint("terminal", i), "sh", "-c", "exec "+text)
			p.await(hasStarted)
			terminals, printed = append(terminals, p), ""
		case reason != nil:
			u.start("refused", "sh", "-ec", text).expect(exitRefused, " "+reason[1]+": ")
		default:
			printed = u.run("sh", "-ec", text)
		}
	}
	if checked == 0 {
		t.Error("the guide shows no output")
	}
}
