package server_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"k8s.io/client-go/rest"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/metrics"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/serve"
	"github.com/plumbcd/plumb/internal/testenv"
)

// logged holds what the servers of all tests have logged.
var logged testenv.Log

func TestMain(m *testing.M) {
	render.RunWorkerIfAsked()
	slog.SetDefault(slog.New(slog.NewTextHandler(&logged, nil)))
	os.Exit(m.Run())
}

type files = map[string]string

// canary is in every value that must never leave the server.
const canary = "canary"

const shop = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: web
          image: web:1
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  mode: calm
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {password: canary-in-git}
`

// A rig is a whole `plumb serve` with its own control namespace, destination namespace and repository.
type rig struct {
	*testenv.Cluster
	t                testing.TB
	control, target  string
	repo             *testenv.Repo
	url, monitor     string
	password, admin  string
	watchedResources sync.Map // the last element of each path that the server has watched
}

// kubelet stands in for the kubelet, which the test cluster lacks, and notes watches.
func (r *rig) kubelet(next http.RoundTripper) http.RoundTripper {
	return testenv.Transport(func(request *http.Request) (*http.Response, error) {
		// The guard against a running Argo CD watches the Pods of the control namespace.
		if request.URL.Query().Has("watch") && !strings.HasSuffix(request.URL.Path, "/"+r.control+"/pods") {
			r.watchedResources.Store(path.Base(request.URL.Path), true)
		}
		pod, isLog := strings.CutSuffix(request.URL.Path, "/log")
		if !isLog {
			return next.RoundTrip(request)
		}
		text := fmt.Sprintf("2024-01-01T00:00:01Z Started %s\r\n2024-01-01T00:00:02.5Z ready in %s\n",
			path.Base(pod), request.URL.Query().Get("container"))
		rest, writer := io.Pipe()
		switch request.URL.Query().Get("container") {
		case "endless":
			context.AfterFunc(request.Context(), func() { writer.Close() })
		case "broken":
			writer.CloseWithError(io.ErrUnexpectedEOF)
		default:
			writer.Close()
		}
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{},
			Body: io.NopCloser(io.MultiReader(strings.NewReader(text), rest))}, nil
	})
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t testing.TB) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	return listener
}

func start(t *testing.T) *rig {
	t.Parallel()
	return startOn(t, listen(t))
}

// startOn serves a new installation, and logs in as admin.
func startOn(t *testing.T, listener net.Listener) *rig {
	cluster, monitor := testenv.Shared(t), listen(t)
	r := &rig{
		Cluster: cluster, t: t, control: cluster.Install(t), target: cluster.Namespace(t), repo: testenv.NewRepo(t),
		url:     fmt.Sprint("http://127.0.0.1:", listener.Addr().(*net.TCPAddr).Port),
		monitor: "http://" + monitor.Addr().String(),
	}
	r.repo.Commit(files{"shop/all.yaml": shop})
	r.configure(argo.SettingsConfigMap, files{"installationID": r.control}) // all rigs share one cluster
	config := rest.CopyConfig(cluster.Config)
	config.Wrap(r.kubelet)
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func(dataDir string) {
		ended <- serve.Run(ctx, serve.Options{
			Cluster: config, Namespace: r.control, Listener: listener, MetricsListener: monitor, DataDir: dataDir,
			Metrics: metrics.Options{Labels: []string{"example.com/team"}, Conditions: []string{argo.ComparisonError}},
		})
	}(t.TempDir())
	t.Cleanup(func() { stop(); check(t, <-ended) })
	r.expect(http.StatusOK, "", "GET /healthz", "")
	password, err := base64.StdEncoding.DecodeString(
		r.Get(t, "v1", "Secret", r.control, "argocd-initial-admin-secret").String("data", "password"))
	check(t, err)
	r.password = string(password)
	testenv.Eventually(t, func() error {
		status, body := r.send("", "POST session", fmt.Sprintf(`{"username":"admin","password":%q}`, password))
		if status != http.StatusOK {
			return fmt.Errorf("logging in: %d %s", status, body)
		}
		r.admin = parse[api.Token](t, body).Token
		return nil
	})
	return r
}

// fill replaces the names of the rig in a text.
func (r *rig) fill(text string) string {
	return strings.NewReplacer("$NS", r.target, "$REPO", r.repo.URL).Replace(text)
}

// request makes one of a line such as "GET applications", whose path is below /api/v1 unless it starts with a slash.
func (r *rig) request(token, line, body string) *http.Request {
	method, target, _ := strings.Cut(r.fill(line), " ")
	if !strings.HasPrefix(target, "/") {
		target = "/api/v1/" + target
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	r.t.Cleanup(cancel)
	request, err := http.NewRequestWithContext(ctx, method, r.url+target, strings.NewReader(r.fill(body)))
	check(r.t, err)
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return request
}

var client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

func (r *rig) do(request *http.Request) (int, string) {
	r.t.Helper()
	response, err := client.Do(request)
	check(r.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(r.t, err)
	return response.StatusCode, string(body)
}

func (r *rig) send(token, line, body string) (int, string) {
	r.t.Helper()
	return r.do(r.request(token, line, body))
}

// expect sends a request, and checks its status and that the answer holds no secret and each of some texts.
func (r *rig) expect(want int, token, line, body string, texts ...string) string {
	r.t.Helper()
	status, answer := r.send(token, line, body)
	if status != want {
		r.t.Fatalf("%s: status %d, want %d: %s", line, status, want, answer)
	}
	noSecrets(r.t, line, answer)
	for _, text := range texts {
		if !strings.Contains(answer, r.fill(text)) {
			r.t.Errorf("%s: the answer lacks %s: %s", line, text, answer)
		}
	}
	return answer
}

func noSecrets(t testing.TB, what, text string) {
	t.Helper()
	if strings.Contains(text, canary) || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(canary))) {
		t.Errorf("%s shows a secret: %s", what, text)
	}
}

// ok is expect for admin and success.
func (r *rig) ok(line, body string, texts ...string) string {
	r.t.Helper()
	return r.expect(http.StatusOK, r.admin, line, body, texts...)
}

// until waits for an answer to admin that holds all of some texts.
func (r *rig) until(line string, texts ...string) (answer string) {
	r.t.Helper()
	testenv.Eventually(r.t, func() error {
		_, answer = r.send(r.admin, line, "")
		for _, text := range texts {
			if !strings.Contains(answer, r.fill(text)) {
				return fmt.Errorf("%s: the answer lacks %s: %s", line, text, answer)
			}
		}
		return nil
	})
	noSecrets(r.t, line, answer)
	return answer
}

func parse[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	return value
}

// A feed reads a stream line by line.
type feed struct {
	*http.Response
	t     testing.TB
	lines *bufio.Reader
}

func (r *rig) follow(request *http.Request) *feed {
	r.t.Helper()
	response, err := client.Do(request)
	check(r.t, err)
	r.t.Cleanup(func() { response.Body.Close() })
	return &feed{response, r.t, bufio.NewReader(response.Body)}
}

// await returns the lines up to the first that holds all of some texts.
func (f *feed) await(texts ...string) (read string) {
	f.t.Helper()
	for {
		line, err := f.lines.ReadString('\n')
		if read += line; !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) }) {
			noSecrets(f.t, "a stream", read)
			return read
		} else if err != nil {
			f.t.Fatalf("the stream has ended (%v) without %q: %s", err, texts, read)
		}
	}
}

// application returns an Application of the rig's repository and namespace, with more members of its spec.
func application(name, project, folder, more string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"project":%q,"source":{"repoURL":"$REPO","path":%q},
		"destination":{"server":"https://kubernetes.default.svc","namespace":"$NS"}%s}}`, name, project, folder, more)
}

// sync syncs an Application, and waits until it is Synced and Healthy.
func (r *rig) sync(name, body string) {
	r.t.Helper()
	r.ok("POST applications/"+name+"/sync", body)
	r.settled(name, argo.Synced)
}

func (r *rig) settled(name string, want argo.SyncCode) {
	r.t.Helper()
	testenv.Eventually(r.t, func() error {
		body := r.ok("GET applications/"+name, "")
		if app := parse[argo.Application](r.t, body); app.Operation != nil || app.Status.Sync.Status != want ||
			app.Status.Health.Status != "Healthy" {
			return fmt.Errorf("%s is not %s and Healthy: %s", name, want, body)
		}
		return nil
	})
}

func (r *rig) deployShop() {
	r.t.Helper()
	r.ok("POST applications", application("shop", "default", "shop", ""))
	r.sync("shop", "")
}

func (r *rig) pods() (names []string) {
	for _, node := range parse[api.Tree](r.t, r.ok("GET applications/shop/resource-tree", "")).Nodes {
		if node.Kind == "Pod" {
			names = append(names, node.Name)
		}
	}
	return names
}

// configure sets keys in a ConfigMap of the control namespace.
func (r *rig) configure(name string, data files) {
	r.t.Helper()
	text, err := json.Marshal(data)
	check(r.t, err)
	if r.Get(r.t, "v1", "ConfigMap", r.control, name) == nil {
		r.Apply(r.t, r.control, `{apiVersion: v1, kind: ConfigMap, metadata: {name: `+name+`,
  labels: {app.kubernetes.io/part-of: argocd}}}`)
	}
	r.Patch(r.t, "v1", "ConfigMap", r.control, name, "test", `{"data":`+string(text)+`}`)
}

// account makes an account with some lines of policy, and returns its token.
func (r *rig) account(name, policy string) string {
	r.t.Helper()
	r.configure(argo.RBACConfigMap, files{"policy." + name + ".csv": policy})
	r.configure(argo.SettingsConfigMap, files{"accounts." + name: "apiKey"})
	r.until("GET account/"+name, "apiKey")
	return parse[api.Token](r.t, r.ok("POST account/"+name+"/token", "{}")).Token
}
