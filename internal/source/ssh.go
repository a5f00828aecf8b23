package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/source/gitwire"
)

// An sshConnection is kept until it has been silent for a while, so that a fetch reuses that of the lookup before it.
type sshConnection struct {
	mu     sync.Mutex
	client *ssh.Client
}

func (c *sshConnection) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client != nil {
		c.client.Close()
		c.client = nil
	}
}

// runSSH starts a program on the server, with the repository's path as its first argument.
func (r *remote) runSSH(ctx context.Context, program string, args ...string) (*stream, error) {
	client, session, err := r.sshSession(ctx)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { client.Close() })
	s := &stream{close: func() { stop(); session.Close() }, wait: func() { _ = session.Wait() }}
	session.Stderr = &s.stderr
	// A server that ignores this speaks version 0. Setenv would wait for a reply, which not all of them send.
	_, _ = session.SendRequest("env", false, ssh.Marshal(struct{ Name, Value string }{"GIT_PROTOCOL", gitwire.Version}))
	s.in, _ = session.StdinPipe() // these fail only once the program runs
	s.out, _ = session.StdoutPipe()
	path := r.url.Path
	if strings.HasPrefix(path, "/~") {
		path = path[1:]
	}
	quoted := "'" + strings.NewReplacer("'", `'\''`, "!", `'\!'`).Replace(path) + "'"
	if err := session.Start(strings.Join(append([]string{program, quoted}, args...), " ")); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (r *remote) sshSession(ctx context.Context) (*ssh.Client, *ssh.Session, error) {
	c := &r.ssh
	c.mu.Lock()
	defer c.mu.Unlock()
	for fresh := false; ; {
		if c.client == nil {
			client, err := r.dialSSH(ctx)
			if err != nil {
				return nil, nil, err
			}
			c.client, fresh = client, true
		}
		client := c.client
		stop := context.AfterFunc(ctx, func() { client.Close() })
		session, err := client.NewSession()
		if stop(); err == nil {
			return client, session, nil
		}
		// A server that allows one session for each connection may still be serving that one.
		if _, declined := errors.AsType[*ssh.OpenChannelError](err); !declined {
			client.Close()
		}
		if c.client = nil; fresh {
			return nil, nil, err
		}
	}
}

func (r *remote) dialSSH(ctx context.Context) (*ssh.Client, error) {
	if r.sshKey == "" {
		return nil, fail(ErrDenied, "no repository or repo-creds Secret gives an sshPrivateKey for it")
	}
	signer, err := ssh.ParsePrivateKey([]byte(strings.ReplaceAll(r.sshKey, "\r\n", "\n")))
	if err != nil {
		return nil, errors.New("sshPrivateKey is not a private key without a passphrase")
	}
	address := net.JoinHostPort(r.url.Hostname(), port(r.url))
	config := &ssh.ClientConfig{User: sshUser(r.url), Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}}
	if r.insecure {
		config.HostKeyCallback = ssh.InsecureIgnoreHostKey()
	} else if err := r.trustKnownHosts(config, address, signer.PublicKey()); err != nil {
		return nil, err
	}
	conn, err := r.dialThroughProxy(ctx, address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	connection, channels, requests, err := ssh.NewClientConn(conn, address, config)
	if err != nil && strings.Contains(err.Error(), "unable to authenticate") { // the library has no type for it
		return nil, fail(ErrDenied, "authentication failed: the server does not accept the sshPrivateKey")
	} else if err != nil {
		return nil, err
	}
	return ssh.NewClient(connection, channels, requests), nil
}

func sshUser(address *url.URL) string { return cmp.Or(address.User.Username(), "git") }

// dialThroughProxy takes the Secret's proxy, if there is one, for a SOCKS5 proxy.
func (r *remote) dialThroughProxy(ctx context.Context, address string) (net.Conn, error) {
	via, err := (&httpproxy.Config{HTTPSProxy: r.proxy, NoProxy: r.noProxy}).ProxyFunc()(
		&url.URL{Scheme: "https", Host: address})
	if err != nil || via == nil {
		return r.store.dial(ctx, "tcp", address)
	}
	dialer, err := proxy.FromURL(&url.URL{Scheme: "socks5", Host: via.Host, User: via.User},
		dialFunc(func(network, address string) (net.Conn, error) { return r.store.dial(ctx, network, address) }))
	if err != nil {
		return nil, err
	}
	return dialer.Dial("tcp", address)
}

type dialFunc func(network, address string) (net.Conn, error)

func (f dialFunc) Dial(network, address string) (net.Conn, error) { return f(network, address) }

// trustKnownHosts makes config accept only the known keys of a host. other is any key that is not the host's.
func (r *remote) trustKnownHosts(config *ssh.ClientConfig, address string, other ssh.PublicKey) error {
	// One line that cannot be read must not cost every host its trust.
	lines := slices.DeleteFunc(strings.Split(strings.TrimPrefix(r.trust, "\ufeff"), "\n"), func(line string) bool {
		_, _, _, _, _, err := ssh.ParseKnownHosts([]byte(line))
		return err != nil
	})
	file, err := createTemp(r.store.dir) // the library reads only files
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(strings.Join(lines, "\n"))
	if file.Close(); err != nil {
		return diskError(err)
	}
	check, err := knownhosts.New(file.Name())
	if err != nil {
		return fmt.Errorf("%s: %s", argo.KnownHostsConfigMap, strings.ReplaceAll(err.Error(), file.Name(), "entry"))
	}
	config.HostKeyCallback = func(host string, _ net.Addr, key ssh.PublicKey) error {
		if check(host, &net.TCPAddr{}, key) != nil {
			return fmt.Errorf("the host key of %s (%s %s) is not in %s",
				knownhosts.Normalize(host), key.Type(), ssh.FingerprintSHA256(key), argo.KnownHostsConfigMap)
		}
		return nil
	}
	// A server has several keys, and shows the first kind that the client asks for.
	if known, ok := errors.AsType[*knownhosts.KeyError](check(address, &net.TCPAddr{}, other)); ok {
		for _, key := range known.Want {
			if strings.HasPrefix(strings.TrimSpace(lines[key.Line-1]), "@") {
				continue
			}
			if key.Key.Type() == ssh.KeyAlgoRSA {
				config.HostKeyAlgorithms = append(config.HostKeyAlgorithms, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
			}
			config.HostKeyAlgorithms = append(config.HostKeyAlgorithms, key.Key.Type())
		}
	}
	config.HostKeyAlgorithms = append(config.HostKeyAlgorithms, ssh.SupportedAlgorithms().HostKeys...)
	return nil
}
