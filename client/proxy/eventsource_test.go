package proxy_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/weir-relay/weir/client/proxy"
	"github.com/weir-relay/weir/internal/testing/testbed"
)

const asEventSource = "Accept: text/event-stream"

func TestAnEventSourceIsToldOfWhatIsTemporaryInAStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(t)
		wantRetry := func(reason, id string) {
			t.Helper()
			response := r.do(http.MethodGet, "/events/quake", nil, asEventSource, "Last-Event-ID: "+id)
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			check(t, err)
			if text := string(body); response.StatusCode != http.StatusOK || !strings.HasPrefix(text, "retry: 1000\nevent: error\ndata: {\"reason\":\""+reason) || !strings.HasSuffix(text, "\nid: "+id+"\n\n") {
				t.Errorf("got %s and %q", response.Status, text)
			}
		}
		r.call(http.MethodGet, "/events/secret", nil, asEventSource).want(t, 403)
		r.Stop()
		synctest.Wait()
		wantRetry("unavailable", proxy.LiveID)
		wantRetry("unavailable", "")
		r.call(http.MethodGet, "/events/quake", nil).want(t, 503)
		r.post("/events/quake", "{}", asEventSource).want(t, 503)
		r.Run("")
		time.Sleep(time.Minute)
		for range proxy.MaxStreams {
			r.listen("/events/quake", asEventSource, "Last-Event-ID: "+proxy.LiveID).next("gap", "not-retained")
		}
		wantRetry("busy", proxy.LiveID)
	})
}

func TestChromiumGoesOnAfterTheRelayWasAway(t *testing.T) {
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") != "" {
		t.Fatal("chromium is missing; install the package chromium")
	} else if err != nil {
		t.Skip("chromium is missing; install the package chromium")
	}
	r := onSockets(t)
	// The page's own server has the token.
	pages := http.NewServeMux()
	pages.Handle("/events/", &httputil.ReverseProxy{Transport: r.http.Transport, Rewrite: func(p *httputil.ProxyRequest) {
		p.Out.URL.Scheme, p.Out.URL.Host, p.Out.Host = "http", "localhost", ""
		p.Out.Header.Del("Sec-Fetch-Site")
		p.Out.Header.Set("Authorization", "Bearer "+secret)
	}})
	pages.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<!DOCTYPE html><script>
			var seen = {}, sources = {};
			for (const type of ['order', 'quake', 'secret']) {
				seen[type] = '';
				sources[type] = new EventSource('/events/' + type);
				for (const kind of ['ready', 'gap', 'error', 'message']) {
					sources[type].addEventListener(kind, e => { const d = JSON.parse(e.data ?? '{}'); seen[type] += ' ' + (d.event?.n ?? d.reason ?? kind) });
				}
			}</script>`)
	})
	site := httptest.NewServer(pages)
	defer site.Close()

	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.StartTimeout(testbed.Timeout), chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	defer stop()
	ctx, closeTab := chromedp.NewContext(ctx)
	defer closeTab()
	check(t, chromedp.Do(ctx, chromedp.Navigate(site.URL)))
	await := func(condition string) {
		t.Helper()
		for deadline := time.Now().Add(testbed.Timeout); ; time.Sleep(20 * time.Millisecond) {
			got, err := chromedp.Run(ctx, chromedp.Evaluate[string]("("+condition+") ? '' : JSON.stringify(seen)"))
			check(t, err)
			if got == "" {
				return
			} else if time.Now().After(deadline) {
				t.Fatalf("never true: %s, with %s", condition, got)
			}
		}
	}
	await(`seen.order == ' ready' && seen.quake == ' ready' && sources.secret.readyState == EventSource.CLOSED`)
	r.post("/events/order", numbered(0, 2)).want(t, 200)
	await(`seen.order == ' ready 0 1'`)

	r.Stop()
	site.CloseClientConnections()
	await(`/error unavailable/.test(seen.order) && /error unavailable/.test(seen.quake)`)
	r.Run(policy)
	check(t, r.Dial(r.Issue("other", testbed.Publish("order"))).Publish(testbed.Context(t), "order", testbed.Count(2, 3)[0]))
	await(`seen.order.replace(/[^\d]/g, '') == '012' && seen.quake.endsWith(' not-retained ready')`)
}
