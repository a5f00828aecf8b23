package sandbox

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
)

// The user's own git settings, such as signing and hooks, are left out.
var gitEnvironment = []string{
	"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1",
	"GIT_AUTHOR_NAME=Sandbox", "GIT_AUTHOR_EMAIL=sandbox@example.com",
	"GIT_COMMITTER_NAME=Sandbox", "GIT_COMMITTER_EMAIL=sandbox@example.com",
}

// Git runs git in a folder and returns its output, trimmed.
func Git(dir string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command("git", append([]string{"-c", "maintenance.auto=false"}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, gitEnvironment, &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(output)), nil
}

// A GitServer serves one repository for reading, over git's smart HTTP protocol.
type GitServer struct {
	// URL ends in /repo.git, and works without .git too.
	URL string

	server   *httptest.Server
	backend  http.Handler
	requests atomic.Int64
	down     atomic.Bool
	login    atomic.Pointer[[2]string]
}

// ServeGit serves the repository whose git folder is given.
func ServeGit(gitDir string) (*GitServer, error) {
	git, err := exec.LookPath("git")
	if err != nil {
		return nil, err
	}
	if gitDir, err = filepath.Abs(gitDir); err != nil {
		return nil, err
	}
	s := &GitServer{backend: &cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Stderr: io.Discard,
		Env: append([]string{"GIT_PROJECT_ROOT=" + gitDir, "GIT_HTTP_EXPORT_ALL=1"}, gitEnvironment...),
	}}
	routes := http.NewServeMux()
	for _, prefix := range []string{"/repo.git", "/repo"} {
		routes.Handle(prefix+"/", http.StripPrefix(prefix, s))
	}
	s.server = httptest.NewServer(routes)
	s.URL = s.server.URL + "/repo.git"
	return s, nil
}

func (s *GitServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.requests.Add(1)
	if s.down.Load() {
		panic(http.ErrAbortHandler)
	}
	user, password, _ := r.BasicAuth()
	if login := s.login.Load(); login != nil && *login != [2]string{user, password} {
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		http.Error(w, "wrong user or password", http.StatusUnauthorized)
		return
	}
	// Git sends large requests in chunks, which CGI cannot take.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	s.backend.ServeHTTP(w, r)
}

// RequireAuth makes the server ask for basic authentication from now on.
func (s *GitServer) RequireAuth(user, password string) { s.login.Store(&[2]string{user, password}) }

// Requests returns how many HTTP requests have arrived.
func (s *GitServer) Requests() int { return int(s.requests.Load()) }

// SetDown makes the server drop each connection without an answer, or work again.
func (s *GitServer) SetDown(down bool) { s.down.Store(down) }

// Close stops the server.
func (s *GitServer) Close() { s.server.Close() }
