package web_test

import (
	"encoding/base64"
	"fmt"
	"html"
	"io"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/serve"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/internal/testenv/plumbtest"
)

func TestMain(m *testing.M) {
	render.RunWorkerIfAsked()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	code := m.Run()
	closeBrowser()
	os.Exit(code)
}

type files = map[string]string

const (
	// canary is in every value that must never reach the browser.
	canary = "canary"
	// hostile is text that would run, or break out of an attribute, if it were taken for markup.
	hostile = `"'><img src=x onerror=alert(1)><script>alert(1)</script>`
)

func deployment(name, image string, replicas int) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata:
  name: %[1]s
spec:
  replicas: %[3]d
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      containers:
        - name: %[1]s
          image: %[2]s
`, name, image, replicas)
}

func configMap(name, mode string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata:\n  mode: %q\n", name, mode)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A site is a whole Plumb, with a client that is logged in as admin.
type site struct {
	*plumbtest.Installation
	t        testing.TB
	password string
	client   *http.Client
	// logLine follows the first line of every Pod's log.
	logLine string
}

func newSite(t testing.TB, logLine string) *site {
	jar, _ := cookiejar.New(nil)
	s := &site{
		Installation: plumbtest.Prepare(t, testenv.Shared(t)),
		t:            t,
		client:       &http.Client{Jar: jar},
		logLine:      logLine,
	}
	s.Start(func(o *serve.Options) {
		o.Cluster.Wrap(func(next http.RoundTripper) http.RoundTripper { return kubelet{s, next} })
	})
	s.get("/login")
	password, err := base64.StdEncoding.DecodeString(
		s.Get(t, "v1", "Secret", s.Control, "argocd-initial-admin-secret").String("data", "password"))
	check(t, err)
	s.password = string(password)
	testenv.Eventually(t, func() error {
		if status, body := s.send(
			"/login",
			url.Values{"username": {"admin"}, "password": {s.password}},
		); status != http.StatusOK {
			return fmt.Errorf("logging in: %d %s", status, body)
		}
		return nil
	})
	return s
}

// A kubelet answers for logs, since the test cluster has none.
type kubelet struct {
	site *site
	next http.RoundTripper
}

func (k kubelet) RoundTrip(r *http.Request) (*http.Response, error) {
	pod, isLog := strings.CutSuffix(r.URL.Path, "/log")
	if !isLog {
		return k.next.RoundTrip(r)
	}
	text := fmt.Sprintf("2026-01-01T09:00:01Z started %s\n2026-01-01T09:00:02Z %s\n", path.Base(pod), k.site.logLine)
	return &http.Response{
		StatusCode: http.StatusOK,
		Header:     http.Header{},
		Body:       io.NopCloser(strings.NewReader(text)),
	}, nil
}

// send gets a page, or with a form posts it. It fails the test if the answer holds a secret.
func (s *site) send(target string, form url.Values, headers ...string) (int, string) {
	s.t.Helper()
	request, err := http.NewRequest(http.MethodGet, s.URL+target, strings.NewReader(form.Encode()))
	check(s.t, err)
	if form != nil {
		request.Method = http.MethodPost
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := s.client.Do(request)
	check(s.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	check(s.t, err)
	body := string(data)
	if strings.Contains(body, canary) || strings.Contains(body, base64.StdEncoding.EncodeToString([]byte(canary))) {
		s.t.Errorf("%s shows a secret: %s", target, content(body))
	}
	if policy := response.Header.Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'") {
		s.t.Errorf("%s has the content security policy %q", target, policy)
	}
	return response.StatusCode, body
}

var tags = regexp.MustCompile(`<[^>]*>`)

// content returns the text of a page.
func content(page string) string {
	return strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(page, " "))), " ")
}

// expect sends a request, and checks its status and that the page's text holds each of some texts.
func (s *site) expect(want int, target string, form url.Values, texts ...string) string {
	s.t.Helper()
	status, body := s.send(target, form)
	if status != want {
		s.t.Fatalf("%s: status %d, want %d: %s", target, status, want, content(body))
	}
	for _, text := range texts {
		if !strings.Contains(content(body), text) {
			s.t.Errorf("%s lacks %q: %s", target, text, content(body))
		}
	}
	return body
}

func (s *site) get(target string, texts ...string) string {
	s.t.Helper()
	return s.expect(http.StatusOK, target, nil, texts...)
}

// until waits for a page to hold a text.
func (s *site) until(target, text string) {
	s.t.Helper()
	testenv.Eventually(s.t, func() error {
		if _, body := s.send(target, nil); !strings.Contains(content(body), text) {
			return fmt.Errorf("%s lacks %q: %s", target, text, content(body))
		}
		return nil
	})
}

var seenField = regexp.MustCompile(`name="seen" value="([^"]*)"`)

// filled opens a sheet with some fields, and returns them as its form would send them.
func (s *site) filled(target string, form url.Values, texts ...string) url.Values {
	s.t.Helper()
	form.Set("seen", seenField.FindStringSubmatch(s.get(target+"?"+form.Encode(), texts...))[1])
	return form
}

// submit opens a sheet, checks that it holds some texts, and sends it.
func (s *site) submit(target string, form url.Values, texts ...string) {
	s.t.Helper()
	s.expect(http.StatusOK, target, s.filled(target, form, texts...))
}

func (s *site) commit(message string, changed files) {
	s.Repo.Commit(changed)
	s.Repo.Git("commit", "--quiet", "--allow-empty", "--author=Release bot <bot@example.com>", "--message="+message)
}

func (s *site) home(app *plumbtest.App) string { return "/applications/" + s.Control + "/" + app.Name }

// deploy makes an Application of some files, and syncs it.
func (s *site) deploy(overrides string, source files) *plumbtest.App {
	s.t.Helper()
	s.commit("Open the shop", source)
	app := s.NewApp(overrides)
	app.Sync("{}")
	app.Expect("sync=Synced", "health=Healthy")
	return app
}
