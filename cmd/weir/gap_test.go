package main

import (
	"bufio"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

func TestSubscribersAreToldThatTheirFiltersCostTooMuch(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("policy.toml", "[subscribers]\nqueue = '1MiB'\nmatching = 1.0\n")
	u.up("--policy", "policy.toml")
	var searches []string
	for i := range 100 {
		searches = append(searches, fmt.Sprintf("text LIKE '%%_x_%d%%'", i))
	}
	costly := strings.Join(searches, " OR ")

	sub := u.start("sub", "weir", "sub", "note", costly)
	pattern := u.start("pattern", "weir", "sub", "note", "--pattern", "("+costly+") 2 TIMES WITHIN 1s")
	proxy := u.start("proxy", "weir", "proxy", "--listen", "127.0.0.1:0")
	sub.await(subscribed)
	pattern.await(subscribed)
	request, err := http.NewRequest(http.MethodGet, proxy.await(proxyReady)[1]+"/events/note?filter="+url.QueryEscape(costly), nil)
	must(t, err)
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(read(t, u.dir+"/.weir/proxy.token")))
	stream, err := (&http.Client{Timeout: patience}).Do(request)
	must(t, err)
	defer stream.Body.Close()

	// No event matches, so nothing but the matching can fall behind.
	u.write("notes.jsonl", strings.Repeat(`{"text":"`+strings.Repeat("x", 1000)+`"}`+"\n", 8000))
	u.run("weir", "pub", "note", "notes.jsonl")

	const cause = "this identity's filters take more than its share"
	gap := regexp.MustCompile(`(?m)^gap: events may have been missed \(slow-consumer: ` + cause + `.*subscribers\.matching\)$`)
	sub.await(gap)
	pattern.await(gap)
	lines := bufio.NewScanner(stream.Body)
	for lines.Scan() {
		if lines.Text() == "event: gap" {
			break
		}
	}
	if !lines.Scan() || !strings.HasPrefix(lines.Text(), `data: {"reason":"slow-consumer","message":"`+cause) {
		t.Errorf("the proxy's gap is %q (%v)", lines.Text(), lines.Err())
	}
}
