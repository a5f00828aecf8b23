package plugin

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/plumbcd/plumb/manifest"
)

const (
	maxOutput = manifest.MaxFileSize
	// shownStderr is how much of the end of a failed command's messages reaches the Application.
	shownStderr = 400
)

// A Server is the sidecar of one plugin.
type Server struct {
	Config    *Config
	SocketDir string
	WorkDir   string        // holds a copy of the repository for each run
	Timeout   time.Duration // of each command

	slots chan struct{}
}

// Serve answers the controller until ctx ends. The description stays behind, so that the plugin's sources fail while
// it is down, and are not read as plain files.
func (s *Server) Serve(ctx context.Context) error {
	s.slots = make(chan struct{}, max(4, 2*runtime.GOMAXPROCS(0)))
	stem := filepath.Join(s.SocketDir, s.Config.Name())
	s.WorkDir = filepath.Join(s.WorkDir, "plumb-plugin-"+s.Config.Name())
	if err := errors.Join(s.describe(stem), os.RemoveAll(stem+".sock"), os.RemoveAll(s.WorkDir),
		os.MkdirAll(s.WorkDir, 0o700)); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", stem+".sock")
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler: s, ReadHeaderTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return ctx },
	}
	slog.Info("serving plugin", "name", s.Config.Name(), "socket", stem+".sock")
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.WithoutCancel(ctx)) // the commands have been told to stop
	}
}

func (s *Server) describe(stem string) error {
	config, err := json.Marshal(s.Config)
	if err != nil {
		return err
	}
	data, err := json.Marshal(Plugin{
		Name: s.Config.Name(), Digest: fmt.Sprintf("%x", sha256.Sum256(config)), TimeoutSeconds: int(s.Timeout.Seconds()),
		Discover: s.Config.Spec.Discover, ProvideGitCreds: s.Config.Spec.ProvideGitCreds,
	})
	if err != nil {
		return err
	}
	if err := os.WriteFile(stem+".new", data, 0o644); err != nil { //nolint:gosec // the controller may be another user
		return err
	}
	return os.Rename(stem+".new", stem+".json")
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
	case <-r.Context().Done():
		http.Error(w, "its sidecar is shutting down", http.StatusServiceUnavailable)
		return
	}
	output, err := s.answer(r.Context(), bufio.NewReader(r.Body))
	if err != nil {
		slog.Error("plugin failed", "error", err)
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
		return
	}
	_, _ = w.Write(output) // the controller sees a broken answer for what it is
}

func (s *Server) answer(ctx context.Context, body *bufio.Reader) ([]byte, error) {
	var call Call
	line, err := body.ReadBytes('\n')
	if err := errors.Join(err, json.Unmarshal(line, &call)); err != nil {
		return nil, err
	}
	if !filepath.IsLocal(call.Dir) {
		return nil, errors.New("the path leads outside the repository")
	}
	root, err := os.MkdirTemp(s.WorkDir, "")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(root)
	if err := extract(body, root, s.Config.Spec.PreserveFileMode); err != nil {
		return nil, err
	}
	// Only once the body is read does the server notice a caller that has gone.
	if _, err := io.Copy(io.Discard, body); err != nil {
		return nil, err
	}
	spec, dir := s.Config.Spec, filepath.Join(root, call.Dir)
	if call.Step == Find {
		return s.run(ctx, "discover.find", spec.Discover.Find.Command, dir, call.Env)
	}
	if _, err := s.run(ctx, "init", spec.Init, dir, call.Env); err != nil {
		return nil, err
	}
	return s.run(ctx, "generate", spec.Generate, dir, call.Env)
}

func (s *Server) run(ctx context.Context, step string, command Command, dir string, env []string) ([]byte, error) {
	if len(command.Command) == 0 {
		return nil, nil
	}
	var words []string
	for _, word := range slices.Concat(command.Command, command.Args) {
		words = append(words, string(word))
	}
	ctx, cancel := context.WithTimeoutCause(ctx, s.Timeout,
		fmt.Errorf("timed out after %v; ARGOCD_EXEC_TIMEOUT on the sidecar sets the limit", s.Timeout))
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	stdout, stderr := &bounded{stop: stop}, &bounded{stop: stop}
	cmd := exec.CommandContext(ctx, words[0], words[1:]...) //nolint:gosec // running it is the point
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, stdout, stderr, 5*time.Second
	cmd.Env = append(cmd.Environ(), env...)
	err := runGroup(cmd)
	if ctx.Err() != nil {
		return nil, fmt.Errorf("%s %w", step, context.Cause(ctx))
	} else if err != nil {
		message := hideCredentials(strings.TrimSpace(stderr.data.String()))
		return nil, fmt.Errorf("%s failed: %w: %s", step, err,
			strings.ToValidUTF8(message[max(0, len(message)-shownStderr):], ""))
	}
	return stdout.data.Bytes(), nil
}

// hideCredentials removes the values of those of the sidecar's variables whose names suggest a secret.
func hideCredentials(text string) string {
	suggestsSecret := regexp.MustCompile(`(?i)token|pass|secret|key|credential`)
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); len(value) > 3 && suggestsSecret.MatchString(name) {
			text = strings.ReplaceAll(text, value, "***")
		}
	}
	return text
}

// bounded keeps what a command prints, and stops one that prints too much.
type bounded struct {
	data bytes.Buffer
	stop context.CancelCauseFunc
}

func (b *bounded) Write(data []byte) (int, error) {
	if b.data.Len()+len(data) > maxOutput {
		err := fmt.Errorf("printed more than the limit of %d MiB", maxOutput>>20)
		b.stop(err)
		return 0, err
	}
	return b.data.Write(data)
}
