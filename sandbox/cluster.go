package main

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// The path is relative to the programs' working folder, since a socket's path may be only about 100 bytes long.
const etcdURL = "unix://etcd:0"

var controllers = []string{
	"namespace-controller", "garbage-collector-controller", "serviceaccount-controller", "deployment-controller",
	"replicaset-controller", "statefulset-controller", "daemonset-controller", "job-controller",
	"clusterrole-aggregation-controller", "persistentvolumeclaim-protection-controller",
}

type cluster struct {
	options
	dir     string
	crashed func(error) // called when a program ends by itself

	port                     int
	client                   *client
	etcd, apiServer, manager *process
}

func (c *cluster) path(name string) string { return filepath.Join(c.dir, name) }

func (c *cluster) start(ctx context.Context) (err error) {
	if c.port, err = reservePort(); err != nil {
		return fmt.Errorf("reserve a port: %w", err)
	}
	if c.client, err = writeSettings(c.dir, "https://127.0.0.1:"+strconv.Itoa(c.port)); err != nil {
		return err
	}
	if c.etcd, err = c.launch("etcd", etcdFlags()); err != nil {
		return err
	}
	if err := c.startAPIServer(ctx); err != nil || !c.controllers {
		return err
	}
	go simulatePods(ctx, c.client)
	c.manager, err = c.launch("kube-controller-manager", []string{
		"--kubeconfig=" + systemKubeconfig, "--secure-port=0", "--leader-elect=false",
		"--controllers=" + strings.Join(controllers, ","), "--kube-api-qps=200", "--kube-api-burst=400",
	})
	if err != nil {
		return err
	}
	// The controller manager's first visible work.
	return c.await(ctx, c.manager, "/api/v1/namespaces/default/serviceaccounts/default")
}

func etcdFlags() []string {
	const peer = "unix://etcd-peer:0"
	return []string{
		"--data-dir=etcd", "--listen-client-urls=" + etcdURL, "--advertise-client-urls=" + etcdURL,
		"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer, "--initial-cluster=default=" + peer,
		"--unsafe-no-fsync", "--quota-backend-bytes=8000000000", "--log-level=error",
	}
}

func (c *cluster) startAPIServer(ctx context.Context) (err error) {
	flags := []string{
		"--etcd-servers=" + etcdURL, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
		"--secure-port=" + strconv.Itoa(c.port), "--permit-port-sharing", "--endpoint-reconciler-type=none",
		"--tls-cert-file=" + certFile, "--tls-private-key-file=" + keyFile, "--token-auth-file=" + tokensFile,
		"--authorization-mode=RBAC", "--allow-privileged", "--service-cluster-ip-range=10.96.0.0/16",
		"--service-account-issuer=https://127.0.0.1", "--service-account-key-file=" + certFile,
		"--service-account-signing-key-file=" + keyFile, "--disable-admission-plugins=ServiceAccount",
		"--profiling=false",
	}
	if c.auditLog != "" {
		log, err := filepath.Abs(c.auditLog)
		if err != nil {
			return err
		}
		flags = append(flags, "--audit-policy-file="+auditFile, "--audit-log-path="+log, "--audit-log-maxsize=10000")
	}
	if c.apiServer, err = c.launch("kube-apiserver", flags); err != nil {
		return err
	}
	return c.await(ctx, c.apiServer, "/readyz", "/api/v1/namespaces/default")
}

// await waits until the API server answers each path, which shows that p is ready.
func (c *cluster) await(ctx context.Context, p *process, paths ...string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	for _, path := range paths {
		for c.client.send(ctx, http.MethodGet, path, nil) != nil {
			select {
			case <-ctx.Done():
				return fmt.Errorf("%s is not ready: %w\n%s", p.name, context.Cause(ctx), p.lastWords())
			case <-time.After(100 * time.Millisecond):
			}
		}
	}
	return nil
}

func (c *cluster) control(ctx context.Context, command string) error {
	switch command {
	case "stop":
		c.apiServer.kill()
		return nil
	case "start":
		c.apiServer.kill()
		return c.startAPIServer(ctx)
	case "pause":
		return c.apiServer.cmd.Process.Signal(syscall.SIGSTOP)
	case "resume":
		return c.apiServer.cmd.Process.Signal(syscall.SIGCONT)
	default:
		return fmt.Errorf("unknown command %q: want stop, start, pause or resume", command)
	}
}

func (c *cluster) close() {
	for _, p := range []*process{c.manager, c.apiServer, c.etcd} {
		if p != nil {
			p.kill()
		}
	}
}
