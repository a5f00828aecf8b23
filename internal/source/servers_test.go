package source

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

var gitEnv = []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull, "PATH=" + os.Getenv("PATH")}

// gitHandler serves the repository in dir under every path.
func gitHandler(t testing.TB, dir string, version0 bool) http.Handler {
	git, err := exec.LookPath("git")
	check(t, err)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		env := append([]string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}, gitEnv...)
		if version0 {
			r.Header.Del("Git-Protocol")
		}
		if r.URL.Path = "/.git/info/refs"; r.Method == http.MethodPost {
			r.URL.Path = "/.git/git-upload-pack"
		}
		backend := cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: env, Stderr: io.Discard}
		backend.Logger = log.New(io.Discard, "", 0)
		backend.ServeHTTP(w, r)
	})
}

func listen(t testing.TB, serve func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

type sshServer struct {
	address     string
	knownHosts  string // lists only the host key that clients prefer least
	clientKey   string
	connections atomic.Int32
	lfsAnswer   string
}

func newClientKey(t testing.TB) (string, ssh.PublicKey) {
	_, private, _ := ed25519.GenerateKey(nil)
	block, err := ssh.MarshalPrivateKey(private, "")
	check(t, err)
	public, err := ssh.NewPublicKey(private.Public())
	check(t, err)
	return string(pem.EncodeToMemory(block)), public
}

// serveSSH runs each command in a shell, as sshd does.
func serveSSH(t testing.TB, version0 bool) *sshServer {
	s := &sshServer{}
	var allowed ssh.PublicKey
	s.clientKey, allowed = newClientKey(t)
	config := &ssh.ServerConfig{PublicKeyCallback: func(c ssh.ConnMetadata, k ssh.PublicKey) (*ssh.Permissions, error) {
		if c.User() != "git" || !bytes.Equal(k.Marshal(), allowed.Marshal()) {
			return nil, errors.New("unknown key")
		}
		return &ssh.Permissions{}, nil
	}}
	first, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	_, second, _ := ed25519.GenerateKey(nil)
	var signer ssh.Signer
	for _, key := range []any{first, second} {
		signer, _ = ssh.NewSignerFromKey(key)
		config.AddHostKey(signer)
	}
	s.address = listen(t, func(conn net.Conn) {
		s.connections.Add(1)
		_, channels, requests, err := ssh.NewServerConn(conn, config)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(requests)
		for opened := range channels {
			go s.session(opened, version0)
		}
	})
	s.knownHosts = knownhosts.Line([]string{s.address}, signer.PublicKey())
	return s
}

func (s *sshServer) session(opened ssh.NewChannel, version0 bool) {
	channel, requests, err := opened.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	env := gitEnv
	for request := range requests {
		var variable struct{ Name, Value string }
		var run struct{ Command string }
		_ = request.Reply(request.Type == "exec" || !version0, nil)
		if request.Type == "env" && !version0 && ssh.Unmarshal(request.Payload, &variable) == nil {
			env = append([]string{variable.Name + "=" + variable.Value}, env...)
		} else if request.Type == "exec" && ssh.Unmarshal(request.Payload, &run) == nil {
			if strings.HasPrefix(run.Command, "git-lfs-authenticate ") {
				_, _ = io.WriteString(channel, s.lfsAnswer)
				return
			}
			cmd := exec.Command("sh", "-c", strings.Replace(run.Command, "git-", "git ", 1))
			cmd.Env, cmd.Stdout, cmd.Stderr = env, channel, channel.Stderr()
			in, _ := cmd.StdinPipe()
			go func() { _, _ = io.Copy(in, channel); in.Close() }()
			_ = cmd.Run()
			return
		}
	}
}

// serveDaemon serves git:// with git's own daemon.
func serveDaemon(t testing.TB) string {
	return listen(t, func(conn net.Conn) {
		socket, err := conn.(*net.TCPConn).File()
		if err != nil {
			return
		}
		defer socket.Close()
		cmd := exec.Command("git", "daemon", "--inetd", "--export-all", "--informative-errors",
			"--log-destination=none")
		cmd.Env, cmd.Stdin, cmd.Stdout = gitEnv, socket, socket
		_ = cmd.Run()
	})
}

// serveTLS serves HTTP/2 and HTTP/1.1. With clients, it lets in only those.
func serveTLS(t testing.TB, clients *x509.CertPool, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	if clients != nil {
		server.TLS = &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clients}
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func certificateOf(server *httptest.Server) string {
	return toPEM("CERTIFICATE", server.Certificate().Raw)
}

func toPEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func serveHTTP(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}
