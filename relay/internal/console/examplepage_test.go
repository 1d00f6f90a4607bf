package console_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/cdproto/security"
	"github.com/chromedp/chromedp"

	"github.com/weir-relay/weir/internal/admin"
	tb "github.com/weir-relay/weir/internal/testing/testbed"
	"github.com/weir-relay/weir/relay"
)

// The example page is for the web port. Its test is here for the browser.
func TestTheExamplePageShowsValuesAndRenewsItsToken(t *testing.T) {
	tb.Long(t)
	b := newBrowser(t)
	_, err := chromedp.Call(b.ctx, security.SetIgnoreCertificateErrors, security.SetIgnoreCertificateErrorsParams{Ignore: true})
	tb.Check(t, err)
	site, port := httptest.NewUnstartedServer(nil), tb.Loopback().Listen(t)
	policy := fmt.Sprintf("web.origins = [\"http://%s\"]\n[[type]]\nname = \"gauge\"\nkey = [\"station\"]", site.Listener.Addr())
	bed := tb.StartAtHome(t, tb.Loopback(), policy, func(cfg relay.Config) (*relay.Relay, error) {
		cfg.Web = port
		return relay.New(cfg)
	})
	password, hash := admin.NewPassword()
	tb.Call(bed, admin.DeviceAdd, admin.NewDevices{
		Terms:   admin.Terms{Publish: []string{"gauge"}, Subscribe: []string{"gauge"}, Wide: true, TTL: 86400},
		Devices: []admin.DevicePassword{{Name: "site", Hash: hash}},
	})
	web := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	post := func(path, body string) string {
		response, err := web.Post(fmt.Sprintf("https://site:%s@%s%s", password, port.Addr(), path), "application/json", strings.NewReader(body))
		if err != nil {
			t.Error(err)
			return ""
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode != http.StatusOK {
			t.Errorf("%s: %s, %v", path, text, err)
		}
		return string(text)
	}

	var tokens atomic.Int32
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir("../../../examples/page")))
	mux.HandleFunc("/token", func(w http.ResponseWriter, _ *http.Request) {
		ttl := "1h"
		if tokens.Add(1) == 1 {
			ttl = "1s"
		} else {
			post("/events/gauge", `{"station": "leith", "level": 77}`) // while the page has no stream
		}
		fmt.Fprint(w, post("/tokens?type=gauge&ttl="+ttl, ""))
	})
	site.Config.Handler = mux
	site.Start()
	t.Cleanup(site.Close)

	post("/events/gauge", `[{"station": "perth", "level": 1}, {"station": "`+markup+`", "level": 2}]`)
	settings := url.Values{"relay": {"https://" + port.Addr().String()}, "type": {"gauge"}, "key": {"station"}}
	b.do(chromedp.Navigate(site.URL + "/#" + settings.Encode()))
	const values, events = "document.querySelector('#values')", "document.querySelector('#events')"
	b.await(values + "?.rows.length >= 2")
	post("/events/gauge", `{"station": "perth", "level": 5}`)
	b.await(values + `.textContent.includes('"level":77')`)
	b.await(values+`.rows.length === 3 && `+values+`.textContent.includes(%q) && !document.querySelector('img, b')`, markup)
	b.await(values + `.textContent.includes('"level":5') && !` + values + `.textContent.includes('"level":1')`)
	post("/events/gauge?delete=true", `{"station": "leith"}`)
	b.await(values + ".rows.length === 2 && " + events + ".rows[0].textContent.includes('withdrawn')")

	settings.Set("token", strings.Split(post("/tokens", ""), `"`)[3])
	b.eval("location.hash = %q", settings.Encode())
	b.await("document.forms[0]?.token.value && " + values + ".rows.length === 2")
	_, hash = admin.NewPassword()
	tb.Call(bed, admin.DeviceReset, admin.DevicePassword{Name: "site", Hash: hash})
	b.shows("Stopped: the token ended")
}
