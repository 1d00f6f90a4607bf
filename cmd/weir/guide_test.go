package main

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/weir-relay/weir/internal/testing/external"
	"github.com/weir-relay/weir/internal/testing/testbed"
)

var (
	guideBlock  = regexp.MustCompile("(?ms)^```(sh|text)\n(.*?)^```")
	keepsGoing  = regexp.MustCompile(`^weir (up|sub)\b`)
	endsAtOnce  = regexp.MustCompile(` --(until|create|dead|retry)\b`)
	hasStarted  = regexp.MustCompile(`(?m)^(ready|subscribed)`)
	needsOthers = regexp.MustCompile(`\bexample\.org\b`)
)

func TestGuides(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	for _, name := range []string{"publish", "subscribe", "workers", "types"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			guide := read(t, "../../docs/guides/"+name+".md")
			if strings.Contains(guide, "age-keygen") {
				external.Program(t, "age-keygen", "age")
			}
			followGuide(t, guide)
		})
	}
}

// followGuide types a guide's commands in order, except those that name other hosts. A relay or a subscriber is left
// running, as in another terminal. A block of text must be all of the last command's output, or else
// be among that command's notices or come in such a terminal.
func followGuide(t *testing.T, guide string) {
	u := newUser(t)
	var terminals []*process
	var last *process // nil if it is still running
	checked := 0
	for i, block := range guideBlock.FindAllStringSubmatch(guide, -1) {
		text := strings.TrimSpace(block[2])
		t.Log(text)
		switch reason := refusedAs.FindStringSubmatch(text); {
		case block[1] == "text" && last != nil && last.stdout() != "":
			if strings.TrimSpace(last.stdout()) != text {
				t.Fatalf("the command has printed\n%s", last.stdout())
			}
			checked++
		case block[1] == "text":
			await(t, regexp.MustCompile(regexp.QuoteMeta(text)), func() (all string) {
				if last != nil {
					all = last.stderr()
				}
				newest := terminals[len(terminals)-1]
				return all + newest.stdout() + newest.stderr()
			})
			checked++
		case needsOthers.MatchString(text):
		case reason != nil:
			last = u.start("refused", "sh", "-ec", text)
			last.expect(exitRefused, " "+reason[1]+": ")
		case keepsGoing.MatchString(text) && !endsAtOnce.MatchString(text):
			if startsUp.MatchString(text) {
				text += " " + strings.Join(onFreePort, " ")
			}
			p := u.start(fmt.Sprint("terminal", i), "sh", "-c", "exec "+text)
			p.await(hasStarted)
			terminals, last = append(terminals, p), nil
		default:
			last = u.start("command", "sh", "-ec", text)
			last.finish(0)
		}
	}
	if checked == 0 {
		t.Error("the guide shows no output")
	}
}
