//go:build interop

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/legate-mesh/legate/e2e/harness"
)

// screenshotVariable names a directory in which the UI's tests leave a picture of each page.
const screenshotVariable = "UI_SCREENSHOTS"

// startChromium returns the context of a headless browser that can reach only loopback.
func startChromium(t *testing.T) context.Context {
	options := append(chromedp.DefaultExecAllocatorOptions[:], // these turn the sandbox off only for root
		chromedp.ExecPath(harness.Tool(t, "chromium")), chromedp.DisableGPU, chromedp.WSURLReadTimeout(harness.Patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.*"),
		// These only save CPU: one process for all pages, and none for the browser's own.
		chromedp.Flag("disable-site-isolation-trials", true), chromedp.Flag("disable-back-forward-cache", true),
		chromedp.Flag("disable-features", "Translate,WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI,SpareRendererForSitePerProcess,ProactivelySwapBrowsingInstance"),
	)
	if os.Getenv(screenshotVariable) == "" {
		// Nobody looks, so paint a quarter of the pixels, and none of the browser's own bars.
		options = append(options, chromedp.Flag("force-device-scale-factor", "0.5"), chromedp.Flag("kiosk", true))
	}
	allocator, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(stop)
	browser, closeBrowser := chromedp.NewContext(allocator)
	t.Cleanup(closeBrowser)
	harness.Check(t, chromedp.Do(browser))
	return browser
}

// A tab is a page that a test works with a real mouse and keyboard.
type tab struct {
	t   *testing.T
	ctx context.Context
}

// openTab loads url. An exception in the page or a breach of its content policy fails the test.
func openTab(t *testing.T, browser context.Context, url string) tab {
	// The browser's one tab serves each test in turn. Their agents are different origins, so they share no storage.
	ctx, stopListening := context.WithCancel(browser)
	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for m, err := range messages {
			// The browser also logs each refusal by the API, which the page handles.
			if err == nil && m.Source != "network" && (m.Type == chromedp.ConsoleError || m.Type == chromedp.ConsoleException) {
				t.Errorf("the page reports, at %s:%d: %s", m.URL, m.Line+1, m.Text)
			}
		}
	})
	p := tab{t, browser}
	t.Cleanup(func() {
		stopListening()
		listening.Wait()
		if t.Failed() {
			text, _ := tryScript[string](p, `() => document.body.innerText`)
			t.Logf("the page reads %.3000q", text)
		}
		p.do(chromedp.Navigate("about:blank"))
	})
	p.resize(1280, 760)
	p.do(chromedp.Navigate(url))
	return p
}

func (p tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, harness.Patience)
	defer cancel()
	harness.Check(p.t, chromedp.Do(ctx, steps...))
}

func (p tab) resize(width, height int64) {
	p.t.Helper()
	p.do(chromedp.EmulateViewport(width, height, chromedp.EmulateScale(0))) // zero keeps the browser's own scale
}

// tryScript calls a JavaScript function with args.
func tryScript[T any](p tab, function string, args ...string) (T, error) {
	ctx, cancel := context.WithTimeout(p.ctx, harness.Patience)
	defer cancel()
	encoded, _ := json.Marshal(append([]string{}, args...)) // strings cannot fail
	return chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf("(%s)(...%s)", function, encoded), chromedp.EvalAwaitPromise))
}

func pageScript[T any](p tab, function string, args ...string) T {
	p.t.Helper()
	result, err := tryScript[T](p, function, args...)
	harness.Check(p.t, err)
	return result
}

// visit goes to an address within the UI, such as "services/web".
func (p tab) visit(page string) {
	p.t.Helper()
	pageScript[string](p, `page => location.hash = '#/' + page`, page)
}

// waitText waits until the text of what matches a selector has each of texts, or lacks each.
func (p tab) waitText(present bool, selector string, texts []string) {
	p.t.Helper()
	harness.Eventually(p.t, "the page's "+selector, func() error {
		shown, err := tryScript[string](p, `s => [...document.querySelectorAll(s)].map(e => 'select' in e ? e.value : e.innerText ?? e.ariaLabel).join('\n')`, selector)
		for _, text := range texts {
			if err == nil && strings.Contains(shown, text) != present {
				err = fmt.Errorf("it reads %.1000q, and having %q should be %v", shown, text, present)
			}
		}
		return err
	})
}

func (p tab) see(selector string, texts ...string) {
	p.t.Helper()
	p.waitText(true, selector, texts)
}

func (p tab) miss(selector string, texts ...string) {
	p.t.Helper()
	p.waitText(false, selector, texts)
}

// locate finds a control by its label, its text or its field's name, and a point at which a click reaches it.
// A dialog grows as its lists arrive, which would move the control from under the click.
const locate = `name => {
	if (document.querySelector('dialog[open] [aria-busy=true]')) throw new Error('the dialog is still busy');
	const controls = (document.querySelector('dialog[open]') ?? document).querySelectorAll('a, button, summary, input, textarea, [role=button]');
	const names = e => [e.ariaLabel, e.textContent.trim(), e.type === 'radio' ? e.value : e.name];
	const control = [...controls].find(e => !e.disabled && names(e).includes(name));
	if (!control) throw new Error('there is none');
	const target = control.querySelector('circle') ?? control;
	target.scrollIntoView({block: 'nearest'});
	const box = target.getClientRects()[0];
	const point = {x: box.x + box.width / 2, y: box.y + box.height / 2};
	if (!control.contains(document.elementFromPoint(point.x, point.y))) throw new Error('it is covered');
	return point;
}`

func (p tab) click(name string) {
	p.t.Helper()
	type point struct {
		X float64 `json:"x"`
		Y float64 `json:"y"`
	}
	var at point
	harness.Eventually(p.t, "the control "+name, func() (err error) {
		at, err = tryScript[point](p, locate, name)
		return err
	})
	p.do(chromedp.MouseClickXY(at.X, at.Y))
}

// fill replaces the text of a field.
func (p tab) fill(name, text string) {
	p.t.Helper()
	p.click(name)
	pageScript[bool](p, `() => { document.activeElement.select(); return true }`)
	_, err := chromedp.Call(p.ctx, input.InsertText, input.InsertTextParams{Text: text})
	harness.Check(p.t, err)
}

// submit clicks a dialog's button, and waits until the dialog has closed.
func (p tab) submit(button string) {
	p.t.Helper()
	p.click(button)
	p.miss("dialog", button)
}

// press types keys. Unlike in chromedp.KeyEvent, a key's text rides on its way
// down, so that a page which takes the key for a shortcut also stops the text.
func (p tab) press(keys string) {
	p.t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		events[0].Text = events[1].Text
		for _, event := range []*input.DispatchKeyEventParams{events[0], events[len(events)-1]} {
			_, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, *event)
			harness.Check(p.t, err)
		}
	}
}

func (p tab) count(selector string) int {
	p.t.Helper()
	return pageScript[int](p, `s => document.querySelectorAll(s).length`, selector)
}

func (p tab) screenshot(name string) {
	p.t.Helper()
	if dir := os.Getenv(screenshotVariable); dir != "" {
		picture, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
		harness.Check(p.t, err)
		harness.Check(p.t, os.WriteFile(filepath.Join(dir, name+".png"), picture, 0o644))
	}
}
