package remote

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/plumbcd/plumb/internal/api"
)

func clientOf(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := New(Server{Address: server.Listener.Addr().String(), PlainText: true, RootPath: "cd/"})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestNamesStayInTheirPlace(t *testing.T) {
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, "%q", r.RequestURI) })
	var got string
	err := client.Do(t.Context(), Request{
		Method: http.MethodGet, Path: Path("repositories", "https://a/b?c#d", ".."),
		Query: api.AppQuery{Selector: "a=b&c", Projects: []string{"x", "y"}, Limit: 2},
	}, &got)
	const want = "/cd/api/v1/repositories/https:%2F%2Fa%2Fb%3Fc%23d/%2E%2E" +
		"?limit=2&projects=x&projects=y&selector=a%3Db%26c"
	if err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAnswersOfAProxy(t *testing.T) {
	for _, tc := range []struct {
		method, want     string
		status, attempts int
	}{
		{http.MethodPost, "307 Temporary Redirect", http.StatusTemporaryRedirect, 1},
		{http.MethodPost, "did not answer as Plumb's API does", http.StatusOK, 1},
		{http.MethodPost, "502", http.StatusBadGateway, 1},
		{http.MethodGet, "502", http.StatusBadGateway, 2},
		{http.MethodGet, "--grpc-web-root-path", http.StatusNotFound, 1},
	} {
		var attempts atomic.Int32
		client := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
			attempts.Add(1)
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(tc.status)
			fmt.Fprint(w, "<html>")
		})
		client.Retries = 1
		err := client.Do(t.Context(), Request{Method: tc.method, Path: "session"}, nil)
		if !strings.Contains(fmt.Sprint(err), tc.want) || int(attempts.Load()) != tc.attempts {
			t.Errorf("%+v: got %v after %d attempts", tc, err, attempts.Load())
		}
	}
}

func TestAServerWithNoCertificateCallsForPlaintext(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Listener = tls.NewListener(server.Listener, &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return nil, errors.New("there is none") },
	})
	server.Start()
	defer server.Close()
	client, err := New(Server{Address: server.Listener.Addr().String(), Insecure: true})
	if err != nil {
		t.Fatal(err)
	}
	err = client.Do(t.Context(), Request{Method: http.MethodGet, Path: "settings"}, nil)
	if !strings.Contains(fmt.Sprint(err), "give --plaintext") {
		t.Errorf("got %v", err)
	}
}

func TestConfig(t *testing.T) {
	const text = `contexts:
- {name: work, server: cd.example.com, user: work}
- {name: admin, server: cd.example.com, user: admin}
current-context: admin
prompts-enabled: true
servers:
- {server: cd.example.com, grpc-web: true, grpc-web-root-path: "", certificate-authority-data: UEVN}
users:
- {name: work, auth-token: one, refresh-token: two}
- {name: admin}
`
	path := filepath.Join(t.TempDir(), "config")
	read := func(text string) (*Config, error) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return ReadConfig(path)
	}
	if _, err := read("users: hunter2"); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the error is %v", err)
	}
	config, err := read("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	for address, want := range map[string]string{"https://CD.example.com:443/": "admin", "cd.example.com:8443": "",
		"http://cd.example.com": ""} {
		if got := config.ContextFor(address); got != want {
			t.Errorf("%s has the context %q, want %q", address, got, want)
		}
	}
	if err := errors.Join(config.Delete("admin"), config.Write(path)); err != nil {
		t.Fatal(err)
	}
	again, _ := ReadConfig(path)
	server, user, err := again.Resolve("work")
	if err != nil || !reflect.DeepEqual(again, config) || string(server.CA) != "PEM" || !server.GRPCWeb ||
		user.RefreshToken != "two" {
		t.Errorf("got %+v, %v", again, err)
	}
}
