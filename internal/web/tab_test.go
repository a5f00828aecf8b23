package web_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/plumbcd/plumb/internal/testenv"
)

var closeBrowser = func() {}

func findBrowser() string {
	for _, name := range []string{os.Getenv("CHROMIUM"), "chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

// browser is shared by all tests.
var browser = sync.OnceValues(func() (context.Context, error) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(findBrowser()), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.WSURLReadTimeout(2*time.Minute))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	closeBrowser = func() { cancel(); release() }
	return ctx, chromedp.Do(ctx)
})

func needBrowser(t testing.TB) {
	const why = "no Chromium: put chromium on PATH, or name a browser in $CHROMIUM"
	if findBrowser() == "" && os.Getenv("CI") == "true" {
		t.Fatal(why)
	} else if findBrowser() == "" {
		t.Skip("the browser tests are skipped, since there is " + why)
	}
}

// A tab is a window with cookies of its own. Any error in its console fails the test.
type tab struct {
	site *site
	t    testing.TB
	ctx  context.Context
}

// newTab opens a window. The console may report the refusals whose statuses are given.
func (s *site) newTab(refusals ...int) *tab {
	root, err := browser()
	check(s.t, err)
	ctx, cancel := chromedp.NewContext(root, chromedp.WithNewBrowserContext())
	check(s.t, chromedp.Do(ctx, chromedp.EmulateViewport(1440, 900)))
	var listening sync.WaitGroup
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			expected := m.Type != chromedp.ConsoleError && !m.IsException()
			for _, status := range refusals {
				expected = expected || m.Source == "network" && strings.Contains(m.Text, fmt.Sprint("status of ", status))
			}
			if !expected {
				s.t.Errorf("the console says: %s (%s)", m.Text, m.URL)
			}
		}
	})
	s.t.Cleanup(func() { cancel(); listening.Wait() })
	return &tab{s, s.t, ctx}
}

func run[T any](b *tab, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, 2*time.Minute)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	_, err := run(b, chromedp.Steps(steps...))
	check(b.t, err)
}

func (b *tab) open(target string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.site.URL + target))
}

// await waits until a JavaScript expression is true.
func (b *tab) await(format string, args ...any) {
	b.t.Helper()
	expression := fmt.Sprintf(format, args...)
	testenv.Eventually(b.t, func() error {
		if ok, err := run(b, chromedp.Evaluate[bool]("document.readyState == 'complete' && !!("+expression+")")); !ok {
			text, _ := run(b, chromedp.Evaluate[string]("location.href + '\\n' + document.body.innerText"))
			return fmt.Errorf("not %s (%v) at %s", expression, fmt.Sprint(err), text)
		}
		return nil
	})
}

// sees waits until an element holds each of some texts.
func (b *tab) sees(selector string, texts ...string) {
	b.t.Helper()
	b.await("document.querySelector(%q)?.checkVisibility()", selector)
	for _, text := range texts {
		b.await("document.querySelector(%q)?.innerText.replace(/\\s+/g, ' ').includes(%q)", selector, text)
	}
}

func (b *tab) lacks(selector string) {
	b.t.Helper()
	b.await("!document.querySelector(%q)", selector)
}

// click finds and clicks an element in one step, so that a live update cannot move it in between.
func (b *tab) click(selector string) {
	b.t.Helper()
	b.await("(e => e?.checkVisibility() && (e.focus(), e.click(), true))(document.querySelector(%q))", selector)
}

func (b *tab) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

func (b *tab) fill(selector, text string) {
	b.t.Helper()
	b.await("(e => e && (e.focus(), e.select(), document.activeElement == e))(document.querySelector(%q))", selector)
	b.press(text)
}

// logIn asks for a page, and logs in on the way there.
func (b *tab) logIn(name, password, target string) {
	b.t.Helper()
	b.open(target)
	b.fill("[name=username]", name)
	b.fill("[name=password]", password+"\r")
	b.sees(".bar", name)
}
