// Package sandbox drives what the tests and the demo run against: the control plane of the sandbox module, admission
// webhooks for it, and git repositories. Everything listens on loopback.
package sandbox

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/plumbcd/plumb/kube"
)

// These are read at the start, since a test may change its environment, and a new HOME means an empty build cache.
var (
	environment   = os.Environ()
	defaultAssets = os.Getenv("KUBEBUILDER_ASSETS")
)

// Options say how a cluster differs from the usual one.
type Options struct {
	// NoControllers leaves out the controller manager and the simulated Pods. Namespaces then never finish deleting.
	NoControllers bool
	// Assets is a folder with etcd, kube-apiserver and kube-controller-manager. It defaults to KUBEBUILDER_ASSETS, and
	// without either the programs are built from Go modules.
	Assets string
	// AuditLog is a file that gets an audit event, as a line of JSON, for each request that a user completes.
	AuditLog string
}

// A Cluster is a running control plane. It ends with the process that started it, however that ends.
type Cluster struct {
	// Config, Kubeconfig (a path) and Client act as the user "admin", who may do anything.
	Config     *rest.Config
	Kubeconfig string
	Client     *kube.Client

	mu       sync.Mutex
	cmd      *exec.Cmd
	commands io.WriteCloser
	answers  *bufio.Scanner
	stderr   bytes.Buffer
	wait     func() error
}

// Root returns the root of Plumb's source tree.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(file, "..", "..", "..")
}

// Start builds the sandbox's programs where they are out of date, and returns a cluster that is ready.
func Start(opts Options) (*Cluster, error) {
	assets := cmp.Or(opts.Assets, defaultAssets)
	if err := build(assets); err != nil {
		return nil, err
	}
	c := &Cluster{cmd: exec.Command(filepath.Join(Root(), "bin", "sandbox"), "--assets="+assets,
		"--audit-log="+opts.AuditLog, "--controllers="+strconv.FormatBool(!opts.NoControllers))}
	if err := c.launch(); err != nil {
		return nil, err
	}
	if err := c.connect(); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

var built sync.Map // by assets folder

func build(assets string) error {
	if _, done := built.Load(assets); done {
		return nil
	}
	// Test binaries run side by side, so they take turns.
	lock, err := os.Open(filepath.Join(Root(), "sandbox"))
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", lock.Name(), err)
	}
	cmd := exec.Command("make", "sandbox")
	cmd.Dir, cmd.Env = Root(), append(slices.Clone(environment), "MAKEFLAGS=", "KUBEBUILDER_ASSETS="+assets)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("make sandbox: %w\n%s", err, output)
	}
	built.Store(assets, true)
	return nil
}

func (c *Cluster) launch() (err error) {
	// In a group of its own, the launcher survives a kill of this one for long enough to clean up.
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	c.cmd.Stderr = &c.stderr
	if c.commands, err = c.cmd.StdinPipe(); err != nil {
		return err
	}
	answers, err := c.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	c.answers, c.wait = bufio.NewScanner(answers), sync.OnceValue(c.cmd.Wait)
	return c.cmd.Start()
}

func (c *Cluster) connect() (err error) {
	if c.Kubeconfig, err = c.answer(); err != nil {
		return err
	}
	if c.Config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig); err != nil {
		return err
	}
	c.Client, err = kube.NewClient(c.Config)
	return err
}

func (c *Cluster) answer() (string, error) {
	if c.answers.Scan() {
		return c.answers.Text(), nil
	}
	_ = c.wait() // the launcher's own message says more
	return "", errors.New(cmp.Or(strings.TrimSpace(c.stderr.String()), "the sandbox has ended"))
}

// Control tells the API server to stop, start, pause or resume, and waits until it has.
func (c *Cluster) Control(command string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	fmt.Fprintln(c.commands, command) // if the launcher has ended, answer says why
	_, err := c.answer()
	return err
}

// Close ends the cluster and removes its data.
func (c *Cluster) Close() {
	c.commands.Close()
	_ = c.wait() // nothing is left either way
}
