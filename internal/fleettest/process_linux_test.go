package fleettest

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/plumbcd/plumb/internal/testenv"
)

// A process is `plumb serve`. It keeps its address and its data directory when it is started again.
type process struct {
	*fleet
	// name is the user as whom it appears in the audit log.
	name                  string
	listen, metricsListen string
	dataDir, kubeconfig   string
	lease                 time.Duration
	proxy                 *proxy // nil if it talks to the API server directly
	log                   testenv.Log

	cmd    *exec.Cmd
	exited chan struct{}
}

// newProcess prepares a process, and does not start it.
func (f *fleet) newProcess(lease time.Duration, proxied bool) *process {
	dir := f.t.TempDir()
	p := &process{
		fleet: f, name: fmt.Sprint(f.control, "-plumb-", len(f.processes)), lease: lease,
		dataDir: filepath.Join(dir, "data"), kubeconfig: filepath.Join(dir, "kubeconfig"),
		listen: f.freeAddress(), metricsListen: f.freeAddress(),
	}
	config, err := clientcmd.LoadFromFile(f.Kubeconfig)
	f.check(err)
	context := config.Contexts[config.CurrentContext]
	user, cluster := config.AuthInfos[context.AuthInfo], config.Clusters[context.Cluster]
	user.Impersonate, user.ImpersonateGroups = p.name, []string{"system:masters"}
	if proxied {
		p.proxy = newProxy(f.t, f.Config)
		cluster.Server, cluster.CertificateAuthorityData = p.proxy.URL, p.proxy.authority()
	}
	f.check(clientcmd.WriteToFile(*config, p.kubeconfig))
	f.processes = append(f.processes, p)
	f.t.Cleanup(func() {
		p.kill()
		if log := p.log.String(); f.t.Failed() {
			f.t.Logf("the log of %s ends:\n%s", p.name, log[max(0, len(log)-8<<10):])
		}
	})
	return p
}

var addresses atomic.Int64

// freeAddress is on a loopback address of its own, where nothing else takes the port while the process is down.
func (f *fleet) freeAddress() string {
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.%d.%d:0", 1+os.Getpid()%250, 1+addresses.Add(1)%250))
	f.check(err)
	defer listener.Close()
	return listener.Addr().String()
}

// start returns when the process listens.
func (p *process) start() *process {
	p.t.Helper()
	self, err := os.Executable()
	p.check(err)
	cmd := exec.Command(cmp.Or(*binary, self), "serve", "--kubeconfig", p.kubeconfig, "--namespace", p.control,
		"--listen", p.listen, "--metrics-listen", p.metricsListen, "--data-dir", p.dataDir,
		"--lease-duration", p.lease.String())
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), asPlumb+"=1"), &p.log, &p.log
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}, time.Second
	p.check(cmd.Start())
	exited := make(chan struct{})
	p.cmd, p.exited = cmd, exited
	go func() { _ = cmd.Wait(); close(exited) }() // ProcessState tells how it ended
	testenv.Eventually(p.t, func() error {
		connection, err := net.Dial("tcp", p.listen)
		if err == nil {
			connection.Close()
		}
		return err
	})
	return p
}

func (p *process) signal(signal syscall.Signal) {
	p.t.Helper()
	p.check(p.cmd.Process.Signal(signal))
}

// kill ends the process and its children, as the end of a container does.
func (p *process) kill() {
	if p.running() {
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // it may just have ended
		<-p.exited
	}
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.cmd != nil
	}
}

// terminate sends SIGTERM, and expects a clean exit.
func (p *process) terminate() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	testenv.Eventually(p.t, func() error {
		if p.running() {
			return fmt.Errorf("%s has not ended", p.name)
		}
		return nil
	})
	if !p.cmd.ProcessState.Success() {
		p.t.Fatalf("%s has ended with %s", p.name, p.cmd.ProcessState)
	}
}

// push announces the last commit, as GitHub does.
func (p *process) push() {
	p.t.Helper()
	p.check(p.tryPush())
}

func (p *process) tryPush() error {
	request, _ := http.NewRequest(http.MethodPost, "http://"+p.listen+"/api/webhook", strings.NewReader(fmt.Sprintf(
		`{"ref":"refs/heads/main","after":%q,"repository":{"html_url":%q,"default_branch":"main"}}`,
		p.head, p.repo.URL)))
	request.Header = http.Header{"Content-Type": {"application/json"}, "X-Github-Event": {"push"}}
	_, err := fetch(request)
	return err
}

var web = http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}

func fetch(request *http.Request) (string, error) {
	response, err := web.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", request.URL, response.Status, body)
	}
	return string(body), err
}

// metrics is the text of /metrics.
type metrics string

func (p *process) metrics() metrics {
	p.t.Helper()
	request, _ := http.NewRequest(http.MethodGet, "http://"+p.metricsListen+"/metrics", nil)
	text, err := fetch(request)
	p.check(err)
	return metrics(text)
}

// value returns a metric that has no labels, or -1.
func (m metrics) value(name string) float64 {
	_, rest, _ := strings.Cut(string(m), "\n"+name+" ")
	line, _, _ := strings.Cut(rest, "\n")
	if value, err := strconv.ParseFloat(line, 64); err == nil {
		return value
	}
	return -1
}

var appInfo = regexp.MustCompile(`(?m)^argocd_app_info\{.*[{,]name="([^"]+)"`)

// apps returns the Applications that the process reports.
func (m metrics) apps() (names []string) {
	for _, match := range appInfo.FindAllStringSubmatch(string(m), -1) {
		names = append(names, match[1])
	}
	return names
}

// usage returns the CPU time and the memory of the process and all that it has started. A page that several of them
// share counts once.
func (p *process) usage() (cpu time.Duration, memoryMiB float64) {
	const session, firstTime, tick = 3, 11, 10 * time.Millisecond // fields after the name, in proc_pid_stat(5)
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range stats {
		stat, _ := os.ReadFile(path) // it may have ended
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		if len(fields) < firstTime+4 || fields[session] != strconv.Itoa(p.cmd.Process.Pid) {
			continue
		}
		for _, field := range fields[firstTime : firstTime+4] {
			ticks, _ := strconv.Atoi(field)
			cpu += time.Duration(ticks) * tick
		}
		var kiB float64
		rollup, _ := os.ReadFile(filepath.Join(filepath.Dir(path), "smaps_rollup"))
		_, rest, _ := strings.Cut(string(rollup), "\nPss:")
		_, _ = fmt.Sscan(rest, &kiB)
		memoryMiB += kiB / 1024
	}
	return cpu, memoryMiB
}
