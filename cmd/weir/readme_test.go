package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weir-relay/weir/internal/testing/external"
)

var (
	shellBlock = regexp.MustCompile("(?ms)^```sh\n(.*?)^```")
	startsUp   = regexp.MustCompile(`^weir up\b`)
	publishes  = regexp.MustCompile(`weir pub|mosquitto_pub`)
	// A comment of one word names the refusal that its command meets.
	refusedAs = regexp.MustCompile(`\s# ([a-z-]+)$`)
)

// TestREADME types the README's commands in order. A subscriber is left waiting, as
// in a second terminal, and must have finished after the next publisher.
func TestREADME(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	must(t, os.CopyFS(filepath.Join(u.dir, "examples"), os.DirFS("../../examples")))
	var relay, subscriber *process
	var deliveries, refusals int
	for _, line := range readmeCommands(t) {
		t.Log(line)
		switch reason := refusedAs.FindStringSubmatch(line); {
		case startsUp.MatchString(line):
			if relay == nil {
				relay, _ = u.up("--mqtt", "127.0.0.1:0")
			}
		case strings.HasPrefix(line, "go install"):
		case relay == nil:
			t.Fatal("the README has not yet started a relay")
		case reason != nil:
			p := u.start("refused", "sh", "-c", line)
			p.finish(exitRefused)
			p.await(regexp.MustCompile(" " + reason[1] + ": "))
			refusals++
		case strings.HasPrefix(line, "weir sub") && subscriber == nil:
			subscriber = u.start("sub", "sh", "-c", "exec "+line)
			subscriber.await(subscribed)
		default:
			if strings.HasPrefix(line, "mosquitto_pub") {
				external.Program(t, "mosquitto_pub", "mosquitto-clients")
				line = strings.Replace(line, "-p 8883", "-p "+relay.await(mqttOn)[2], 1)
			}
			u.run("sh", "-c", line)
			if subscriber != nil && publishes.MatchString(line) {
				subscriber.finish(0)
				subscriber = nil
				deliveries++
			}
		}
	}
	if subscriber != nil {
		t.Errorf("the README leaves a subscriber waiting: %v", subscriber)
	}
	if deliveries == 0 || refusals == 0 {
		t.Errorf("the README showed %d deliveries and %d refusals, want some of each", deliveries, refusals)
	}
}

func readmeCommands(t *testing.T) (commands []string) {
	for _, block := range shellBlock.FindAllStringSubmatch(read(t, "../../README.md"), -1) {
		for line := range strings.Lines(strings.ReplaceAll(block[1], "\\\n", "")) {
			line = strings.TrimSpace(line)
			if line != "" && line[0] != '#' {
				commands = append(commands, line)
			}
		}
	}
	return commands
}
