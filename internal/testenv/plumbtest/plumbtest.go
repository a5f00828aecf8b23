// Package plumbtest runs Plumb in a test's own process, against a real cluster and a real repository.
// A test binary that uses it must call render.RunWorkerIfAsked in TestMain.
package plumbtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/plumbcd/plumb/internal/serve"
	"github.com/plumbcd/plumb/internal/testenv"
)

// An Installation is a control namespace of its own, a repository, and the Plumb that serves them.
type Installation struct {
	*testenv.Cluster
	Repo    *testenv.Repo
	Control string // the control namespace
	// URL and MetricsURL are those of the Plumb that was started last.
	URL, MetricsURL string
	// Stop ends that Plumb, and waits for it.
	Stop func()

	t testing.TB
}

// New starts Plumb on the shared cluster.
func New(t testing.TB) *Installation {
	in := Prepare(t, testenv.Shared(t))
	in.Start(nil)
	return in
}

// Prepare makes an installation, but starts no Plumb.
func Prepare(t testing.TB, cluster *testenv.Cluster) *Installation {
	return &Installation{Cluster: cluster, Repo: testenv.NewRepo(t), Control: cluster.Install(t), t: t}
}

// Start runs Plumb, with an empty disk, until Stop or the end of the test. adjust may be nil.
func (in *Installation) Start(adjust func(*serve.Options)) {
	in.t.Helper()
	options := serve.Options{
		Cluster: rest.CopyConfig(in.Config), Namespace: in.Control, DataDir: in.t.TempDir(),
		Listener: in.listen(&in.URL), MetricsListener: in.listen(&in.MetricsURL),
	}
	if adjust != nil {
		adjust(&options)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := serve.Run(ctx, options); err != nil && !errors.Is(err, context.Canceled) {
			in.t.Errorf("plumb serve: %v", err)
		}
	})
	in.Stop = func() { cancel(); running.Wait() }
	in.t.Cleanup(in.Stop)
}

func (in *Installation) listen(url *string) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		in.t.Fatal(err)
	}
	*url = "http://" + listener.Addr().String()
	return listener
}

// Configure merges JSON into the data of argocd-cm.
func (in *Installation) Configure(data string) {
	in.Patch(in.t, "v1", "ConfigMap", in.Control, "argocd-cm", "test", `{"data":`+data+`}`)
}

// Push commits files and announces the commit as GitHub does. It returns the commit.
func (in *Installation) Push(files map[string]string) string {
	in.t.Helper()
	commit := in.Repo.Commit(files)
	request, _ := http.NewRequest(http.MethodPost, in.URL+"/api/webhook", strings.NewReader(fmt.Sprintf(
		`{"ref":"refs/heads/main","after":%q,"repository":{"html_url":%q,"default_branch":"main"}}`, commit, in.Repo.URL)))
	request.Header = http.Header{"Content-Type": {"application/json"}, "X-Github-Event": {"push"}}
	in.fetch(request)
	return commit
}

// Metrics returns the text of /metrics.
func (in *Installation) Metrics() string {
	request, _ := http.NewRequest(http.MethodGet, in.MetricsURL+"/metrics", nil)
	return in.fetch(request)
}

func (in *Installation) fetch(request *http.Request) string {
	in.t.Helper()
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		in.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		in.t.Fatalf("%s: %s %s %v", request.URL, response.Status, body, err)
	}
	return string(body)
}
