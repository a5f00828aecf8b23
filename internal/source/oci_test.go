package source

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	testregistry "github.com/google/go-containerregistry/pkg/registry"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	registry "oras.land/oras-go/v2/registry/remote"

	"github.com/plumbcd/plumb/internal/argo"
)

// An ociServer takes uploads from anyone, and wants a token for downloads.
type ociServer struct {
	host, uploads string
	certificate   string
	requests      atomic.Int32
}

func serveRegistry(t *testing.T) *ociServer {
	s, handler := &ociServer{}, testregistry.New(testregistry.Logger(log.New(io.Discard, "", 0)))
	uploads := httptest.NewServer(handler)
	t.Cleanup(uploads.Close)
	server := serveTLS(t, nil, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		if _, password, _ := r.BasicAuth(); r.URL.Path == "/token" && password == "right" {
			_, _ = io.WriteString(w, `{"token": "granted"}`)
		} else if r.Header.Get("Authorization") == "Bearer granted" {
			handler.ServeHTTP(w, r)
		} else {
			w.Header().Set("WWW-Authenticate", `Bearer realm="https://`+r.Host+`/token",service="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	s.host, s.uploads, s.certificate = server.Listener.Addr().String(), uploads.Listener.Addr().String(),
		certificateOf(server)
	return s
}

func (s *ociServer) push(t *testing.T, name, tag string, layers map[string][]byte) string {
	repo, err := registry.NewRepository(s.uploads + "/" + name)
	check(t, err)
	repo.PlainHTTP = true
	var options oras.PackManifestOptions
	for mediaType, content := range layers {
		layer, err := oras.PushBytes(t.Context(), repo, mediaType, content)
		check(t, err)
		options.Layers = append(options.Layers, layer)
	}
	manifest, err := oras.PackManifest(t.Context(), repo, oras.PackManifestVersion1_1, "application/vnd.test", options)
	check(t, err)
	check(t, repo.Tag(t.Context(), manifest, tag))
	return manifest.Digest.String()
}

func (s *ociServer) admit(store *Store, secret data) {
	store.Configure(install(map[string]data{"registry": secret, argo.TLSCertsConfigMap: {"127.0.0.1": s.certificate}}))
}

func TestOCICharts(t *testing.T) {
	t.Parallel()
	server, s := serveRegistry(t), newStore(t, Options{})
	for _, tag := range []string{"1.0.0", "1.1.0_build.7", "2.0.0", "latest"} {
		server.push(t, "charts/web", tag, map[string][]byte{
			chartLayer: chart(t, tag), "application/vnd.cncf.helm.chart.provenance.v1.prov": []byte("signed"),
		})
	}
	ref := Ref{URL: server.host + "/charts", Chart: "web", Revision: "1.*"}
	wantFailure(t, s, ref, nil, "certificate")
	server.admit(s, data{"url": server.host, "enableOCI": "true", "username": "u", "password": "wrong"})
	wantFailure(t, s, ref, ErrDenied, "HTTP 401")
	server.admit(s, data{"url": server.host, "enableOCI": "true", "username": "u", "password": "right"})
	got := resolve(t, s, ref)
	if wantFile(t, got.Tree, "Chart.yaml", "1.1.0_build.7"); got.Revision != "1.1.0+build.7" {
		t.Errorf("the version is %s", got.Revision)
	}
	before := server.requests.Load()
	ref.Revision = got.Revision
	if resolve(t, s, ref); server.requests.Load() != before {
		t.Error("a known version took a request")
	}
	dependency := Ref{URL: "oci://" + server.host + "/charts/", Chart: "web", Revision: "2.0.0"}
	wantFile(t, resolve(t, s, dependency).Tree, "Chart.yaml", "2.0.0")
	dependency.Revision = "v1.1"
	wantFile(t, resolve(t, s, dependency).Tree, "Chart.yaml", "1.1.0_build.7")
	dependency.Revision = "3.0.0"
	wantFailure(t, s, dependency, ErrNotFound, "web 3.0.0: not found")
	dependency.Chart = "../charts/web"
	wantFailure(t, s, dependency, nil, `must not contain ".."`)

	charts := serveCharts(t)
	charts.list("web", "1.0.0", "oci://"+server.host+"/charts/web:1.0.0")
	server.admit(s, data{"url": charts.URL, "username": "u", "password": "right"})
	listed := Ref{URL: charts.URL, Chart: "web", Revision: "1.0.0"}
	wantFailure(t, s, listed, ErrDenied, "HTTP 401")
	listed.PassCredentials = true
	wantFile(t, resolve(t, s, listed).Tree, "Chart.yaml", "1.0.0")
}

func TestOCIArtifacts(t *testing.T) {
	t.Parallel()
	server, s := serveRegistry(t), newStore(t, Options{})
	url := "oci://" + server.uploads + "/app"
	s.Configure(install(map[string]data{"registry": {"url": url, "type": "oci", "insecureOCIForceHttp": "true"}}))
	at := func(revision string) Ref {
		return RefOf(argo.Source{RepoURL: url, TargetRevision: revision, Chart: "app"}, "")
	}
	publish := func(tag, text string) string {
		return server.push(t, "app", tag, map[string][]byte{
			ocispec.MediaTypeImageLayerGzip: packed(t, "./", data{"app/cm.yaml": text}, nil),
		})
	}
	first := publish("latest", "first")
	for _, c := range [][3]string{{"latest", "", "first"}, {"latest", "latest", "moved"}, {"v1.2.0", "^1", "ranged"}} {
		digest := publish(c[0], c[2])
		got := resolve(t, s, at(c[1]))
		if wantFile(t, got.Tree, "app/cm.yaml", c[2]); got.Revision != digest {
			t.Errorf("%q is %s; want %s", c[1], got.Revision, digest)
		}
	}
	wantFile(t, resolve(t, s, at(first)).Tree, "app/cm.yaml", "first")
	server.push(t, "app", "chart", map[string][]byte{chartLayer: chart(t, "a chart")})
	wantFile(t, resolve(t, s, at("chart")).Tree, "Chart.yaml", "a chart")
	server.push(t, "app", "two", map[string][]byte{chartLayer: chart(t, "1"), ocispec.MediaTypeImageLayer: {1}})
	wantFailure(t, s, at("two"), nil, "but has 2")
	wantFailure(t, s, at("missing"), ErrNotFound, "missing")
	wantFailure(t, s, at("sha256:"+strings.Repeat("0", 64)), ErrNotFound, "sha256:000")
}
