package console_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	tb "github.com/weir-relay/weir/internal/testing/testbed"
)

var screenshots = flag.String("screenshots", "", "write a picture of each view to this `folder`")

// A browser is one tab of headless Chromium. Any exception or breach of the page's policy fails the test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) *browser {
	path, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("CI") != "" {
		t.Fatal("chromium is missing; install the package chromium")
	} else if err != nil {
		t.Skip("chromium is missing; install the package chromium")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.StartTimeout(tb.Timeout),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.IgnoreCertErrors, chromedp.Flag("host-resolver-rules", "MAP ops.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var listening sync.WaitGroup
	t.Cleanup(func() { closeTab(); stop(); listening.Wait() })
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			// The test brings about failed calls, but no file may be missing.
			if m.Source != "network" && m.Type != chromedp.ConsoleType("debug") || strings.Contains(m.Text, "404") {
				t.Errorf("the browser reports: %s (%s:%d)", m.Text, m.URL, m.Line+1)
			}
		}
	})
	b := &browser{t, ctx}
	b.look(1280, "light")
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, tb.Timeout)
	defer cancel()
	tb.Check(b.t, chromedp.Do(ctx, steps...))
}

func (b *browser) look(width int64, scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	tb.Check(b.t, err)
	b.do(chromedp.EmulateViewport(width, 800))
}

func (b *browser) eval(format string, args ...any) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+fmt.Sprintf(format, args...)+")"))
	tb.Check(b.t, err)
	return text
}

// await waits until a script's expression is true.
func (b *browser) await(format string, args ...any) {
	b.t.Helper()
	for ctx := tb.Context(b.t); b.eval("Boolean("+format+")", args...) != "true"; {
		select {
		case <-ctx.Done():
			b.t.Fatalf("never true: %s\nThe page says:\n%s", fmt.Sprintf(format, args...), b.eval("document.body.innerText"))
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (b *browser) shows(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.await("document.body?.textContent.includes(%+q)", text)
	}
}

// hurry saves waiting for the next refresh, as coming back to the tab does.
func (b *browser) hurry() { b.eval("document.dispatchEvent(new Event('visibilitychange'))") }

func (b *browser) press(keys string) { b.t.Helper(); b.do(chromedp.KeyEvent(keys)) }

// openDialog presses the button that has the focus.
func (b *browser) openDialog() {
	b.t.Helper()
	b.press("\r")
	b.await("document.querySelector('dialog[open]')")
}

// click presses the first button with a label that starts so, in the dialog if one is open.
func (b *browser) click(label string) {
	b.t.Helper()
	const button = `[...(document.querySelector('dialog[open]') ?? document).querySelectorAll('button')].find(b => (b.ariaLabel ?? b.textContent).startsWith(%q))`
	b.await(button, label)
	b.eval(button+".click()", label)
}

// lacks fails if the page now has any of some texts.
func (b *browser) lacks(texts ...string) {
	b.t.Helper()
	page := b.eval("document.body.textContent")
	for _, text := range texts {
		if strings.Contains(page, text) {
			b.t.Errorf("the page says %q:\n%s", text, b.eval("document.body.innerText"))
		}
	}
}

// stopClock makes the page's time pass only with [browser.advance]. Timers that are already set still run.
func (b *browser) stopClock() {
	b.eval(`(() => {
		let now = Date.now(), last = 1e6;
		const timers = new Map(), clear = clearTimeout;
		Date.now = () => now;
		window.setTimeout = (run, wait) => (timers.set(++last, {run, due: now + wait}), last);
		window.clearTimeout = id => timers.delete(id) || clear(id);
		window.advance = time => {
			now += time;
			for (const [id, timer] of [...timers]) if (timer.due <= now && timers.delete(id)) timer.run();
		};
	})()`)
}

func (b *browser) advance(d time.Duration) { b.eval("advance(%d)", d.Milliseconds()) }

// tabTo presses Tab until what has the focus has a label that starts so, and checks that the focus shows.
func (b *browser) tabTo(label string) {
	b.t.Helper()
	for range 200 {
		b.press("\t")
		if strings.HasPrefix(b.eval("document.activeElement.ariaLabel ?? document.activeElement.textContent"), label) {
			b.await("getComputedStyle(document.activeElement).outlineStyle === 'solid'")
			return
		}
	}
	b.t.Fatalf("Tab never reaches %q", label)
}

// inspect checks that the page has no stray markup and fits a phone, and takes its pictures.
func (b *browser) inspect(name string) {
	b.t.Helper()
	if found := b.eval(`document.querySelector('main img, dialog img, #toast img, body script, b')?.outerHTML ?? ''`); found != "" {
		b.t.Errorf("%s has a party's markup: %s", name, found)
	}
	if b.eval(`/[\u202a-\u202e\u2066-\u2069]|undefined|NaN|\[object/.test(document.body.outerHTML)`) != "false" {
		b.t.Errorf("%s has a bidirectional control or a missing value: %s", name, b.eval("document.body.outerHTML"))
	}
	b.picture(name + "-light")
	for _, width := range []int64{870, 360} { // the narrowest window with tables, and a phone
		b.look(width, "dark")
		if b.eval("document.documentElement.scrollWidth > innerWidth") != "false" {
			b.t.Errorf("%s is wider than %d pixels", name, width)
		}
		if b.eval("[...document.querySelectorAll('.card table')].some(t => t.offsetWidth > t.closest('.card').offsetWidth)") != "false" {
			b.t.Errorf("at %d pixels, a table of %s is wider than its card", width, name)
		}
	}
	b.picture(name + "-phone")
	b.look(1280, "dark")
	b.picture(name + "-dark")
	b.look(1280, "light")
}

func (b *browser) picture(name string) {
	b.t.Helper()
	if *screenshots != "" {
		png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		tb.Check(b.t, err)
		tb.Check(b.t, os.MkdirAll(*screenshots, 0o755))
		tb.Check(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o644))
	}
}
