//go:build clients

package compat

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/tidemark-broker/tidemark/test/internal/cluster"
)

// browser is a headless Chromium, driven by the WebDriver protocol.
type browser struct {
	t       *testing.T
	session string
}

type object = map[string]any

func startBrowser(t *testing.T) *browser {
	chromium, err := exec.LookPath("chromium")
	must(t, "finding the browser", err)
	address := reservePort(t)
	_, port, _ := net.SplitHostPort(address)
	profile := t.TempDir()
	driver, err := cluster.Spawn(exec.Command("chromedriver", "--port="+port))
	must(t, "starting chromedriver", err)
	t.Cleanup(func() { _ = driver.Kill() })
	eventually(t, "chromedriver", func() error { return callJSON(http.MethodGet, "http://"+address+"/status", nil, nil) })

	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--hide-scrollbars", "--user-data-dir=" + profile,
		// The browser looks up no name, so it reaches nothing but the test's own servers.
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox") // it does not start as root otherwise
	}
	wanted := object{"goog:chromeOptions": object{"binary": chromium, "args": flags}, "goog:loggingPrefs": object{"browser": "SEVERE"}}
	var started struct{ SessionID string }
	b := &browser{t, "http://" + address + "/session"}
	b.command("", object{"capabilities": object{"alwaysMatch": wanted}}, &started)
	b.session += "/" + started.SessionID
	t.Cleanup(func() { must(t, "closing the browser", callJSON(http.MethodDelete, b.session, nil, nil)) })
	b.emulate(1280, 900, "light")
	return b
}

// callJSON has a deadline of its own, as it is also called when the test has ended.
func callJSON(method, url string, body, answer any) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, url, &encoded)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return errors.Join(err, fmt.Errorf("%s: %.400s", response.Status, content))
	}
	if answer == nil {
		return nil
	}
	return json.Unmarshal(content, answer)
}

func (b *browser) try(path string, body object, value any) error {
	return callJSON(http.MethodPost, b.session+path, body, &struct{ Value any }{value})
}

func (b *browser) command(path string, body object, value any) {
	b.t.Helper()
	must(b.t, "telling the browser "+path, b.try(path, body, value))
}

func (b *browser) devTools(name string, parameters object, value any) {
	b.command("/goog/cdp/execute", object{"cmd": name, "params": parameters}, value)
}

func (b *browser) emulate(width, height int, scheme string) {
	b.devTools("Emulation.setDeviceMetricsOverride", object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}, nil)
	b.devTools("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": scheme}}}, nil)
}

func (b *browser) open(url string) { b.command("/url", object{"url": url}, nil) }

func (b *browser) evaluate(expression string, value any, arguments ...any) {
	b.t.Helper()
	b.command("/execute/sync", object{"script": "return " + expression, "args": append([]any{}, arguments...)}, value)
}

// act waits for an element, and does something to it as a person would.
func (b *browser) act(xpath, action string, body object) {
	b.t.Helper()
	eventually(b.t, xpath, func() error {
		var found map[string]string
		err := b.try("/element", object{"using": "xpath", "value": xpath}, &found)
		for _, id := range found {
			err = b.try("/element/"+id+"/"+action, body, nil)
		}
		return err
	})
}

// click takes the text or the label of a link or a button.
func (b *browser) click(name string) {
	b.t.Helper()
	b.act(fmt.Sprintf("//*[self::a or self::button][.=%q or @aria-label=%[1]q]", name), "click", object{})
}

// enterKey is WebDriver's name for it.
const enterKey = "\uE007"

func (b *browser) fill(field, text string) {
	b.t.Helper()
	xpath := fmt.Sprintf("//*[@name=%q or @aria-label=%[1]q][not(ancestor::*[@hidden])]", field)
	b.act(xpath, "clear", object{})
	b.act(xpath, "value", object{"text": text})
}

// text joins what the selected elements show, with each run of white space as one space.
func (b *browser) text(selector string) (text string) {
	b.t.Helper()
	b.evaluate("[...document.querySelectorAll(arguments[0])].map(e => e.innerText).join(' ')", &text, selector)
	return strings.Join(strings.Fields(text), " ")
}

func (b *browser) await(selector string, wanted ...string) {
	b.t.Helper()
	eventually(b.t, fmt.Sprintf("%s to show %q", selector, wanted), func() error {
		text := b.text(selector)
		for _, part := range wanted {
			if !strings.Contains(text, part) {
				return fmt.Errorf("it shows %q, under %q", text, b.text("#trouble"))
			}
		}
		return nil
	})
}

// mustBeSound fails at a script's error, or a breach of the content policy. A refused request is neither.
func (b *browser) mustBeSound() {
	b.t.Helper()
	var entries []struct{ Source, Message string }
	b.command("/se/log", object{"type": "browser"}, &entries)
	for _, entry := range entries {
		if entry.Source != "network" {
			b.t.Errorf("the browser complains: %s", entry.Message)
		}
	}
}

func (b *browser) screenshot(path string) {
	var height float64
	b.evaluate("Math.min(document.documentElement.scrollHeight, 1500)", &height)
	var width float64
	b.evaluate("innerWidth", &width)
	var shot struct{ Data []byte }
	b.devTools("Page.captureScreenshot", object{"captureBeyondViewport": true, "clip": object{"x": 0, "y": 0, "width": width, "height": height, "scale": 1}}, &shot)
	must(b.t, "saving a screenshot", os.WriteFile(path, shot.Data, 0o600))
}
