package install_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// plumb prepares the program, with an environment that holds only the given variables, a PATH and an empty home.
func plumb(t *testing.T, env []string, args ...string) *exec.Cmd {
	program, err := os.Executable()
	check(t, err)
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = append([]string{asPlumb + "=1", "PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}, env...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd
}

func kubeconfig(t *testing.T, config *rest.Config) string {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	check(t, clientcmd.WriteToFile(clientapi.Config{
		CurrentContext: "test", Contexts: map[string]*clientapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		Clusters:  map[string]*clientapi.Cluster{"test": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientapi.AuthInfo{"test": {Token: config.BearerToken}},
	}, path))
	return "KUBECONFIG=" + path
}

func runInstall(t *testing.T, c *testenv.Cluster, namespace string, flags ...string) string {
	t.Helper()
	out, err := plumb(t, []string{"KUBECONFIG=" + c.Kubeconfig}, append([]string{"install", "-n", namespace}, flags...)...).
		CombinedOutput()
	if err != nil {
		t.Fatalf("plumb install: %v: %s", err, out)
	}
	return string(out)
}

// restricted returns a namespace that admits only Pods of the restricted security level.
func restricted(t *testing.T, c *testenv.Cluster) string {
	namespace := c.Namespace(t)
	c.Patch(t, "v1", "Namespace", "", namespace, "test",
		`{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}`)
	return namespace
}

func awaitPod(t *testing.T, c *testenv.Cluster, namespace string) (pod manifest.Object) {
	t.Helper()
	testenv.Eventually(t, func() error {
		pods, err := c.Client.List(t.Context(), kube.Selection{Resource: kube.Pods, Namespace: namespace})
		if len(pods) == 0 {
			return fmt.Errorf("no Pod: %w; %v", err, c.Get(t, "apps/v1", "Deployment", namespace, "plumb")["status"])
		}
		pod = pods[0]
		return nil
	})
	return pod
}

// A process is Plumb as the kubelet would run it.
type process struct {
	web, metrics string // addresses
	logFile      string
}

// startPod runs the Deployment's Pod: as its account and with its arguments, but with this machine's disk and ports.
func startPod(t *testing.T, c *testenv.Cluster, namespace string) *process {
	t.Helper()
	pod, disk := awaitPod(t, c, namespace), t.TempDir()
	container := pod.Maps("spec", "containers")[0]
	places := []string{"$(POD_NAMESPACE)", namespace}
	for _, mount := range container.Maps("volumeMounts") {
		places = append(places, mount.String("mountPath"), filepath.Join(disk, mount.String("name")))
	}
	var args []string
	for _, arg := range container.List("args") {
		args = append(args, strings.NewReplacer(places...).Replace(arg.(string)))
	}
	account := kubeconfig(t, c.ServiceAccountConfig(t, namespace, pod.String("spec", "serviceAccountName")))
	cmd := plumb(t, []string{account}, append(args, "--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0")...)
	p := &process{logFile: filepath.Join(disk, "log")}
	log, err := os.Create(p.logFile)
	check(t, err)
	defer log.Close()
	cmd.Stderr = log
	check(t, cmd.Start())
	t.Cleanup(func() {
		if _ = cmd.Wait(); !cmd.ProcessState.Success() || t.Failed() { // Wait only repeats that the test has ended
			t.Errorf("plumb ended with %v:\n%s", cmd.ProcessState, p.log())
		}
	})
	testenv.Eventually(t, func() error {
		found := regexp.MustCompile(`"address":"(.*?)","metrics":"(.*?)"`).FindStringSubmatch(p.log())
		if found == nil {
			return errors.New("Plumb does not serve")
		}
		p.web, p.metrics = found[1], found[2]
		return nil
	})
	for _, probe := range []string{"startupProbe", "readinessProbe", "livenessProbe"} {
		address := map[string]string{"web": p.web, "metrics": p.metrics}[container.String(probe, "httpGet", "port")]
		testenv.Eventually(t, func() error {
			_, err := fetch("GET", address+container.String(probe, "httpGet", "path"), "", "")
			return err
		})
	}
	return p
}

func (p *process) log() string {
	text, _ := os.ReadFile(p.logFile)
	return string(text)
}

func fetch(method, address, token, body string) ([]byte, error) {
	request, _ := http.NewRequest(method, "http://"+address, strings.NewReader(body))
	if request.Header.Set("Content-Type", "application/json"); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s: %s", address, response.Status, answer)
	}
	return answer, err
}

// login returns a token for admin, by the first password.
func (p *process) login(t *testing.T, c *testenv.Cluster, namespace string) (token string) {
	testenv.Eventually(t, func() error {
		secret := c.Get(t, "v1", "Secret", namespace, "argocd-initial-admin-secret")
		if secret == nil {
			return errors.New("there is no first password")
		}
		password, _ := base64.StdEncoding.DecodeString(secret.String("data", "password"))
		answer, err := fetch("POST", p.web+"/api/v1/session", "", fmt.Sprintf(`{"username":"admin","password":%q}`, password))
		session, _ := manifest.FromJSON(answer)
		token = session.String("token")
		return err
	})
	return token
}

// applicationSet makes the Application "shop", which syncs the folder "app" to a namespace.
func applicationSet(repo *testenv.Repo, destination string) string {
	return fmt.Sprintf(`
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: shops}
spec:
  generators: [{list: {elements: [{name: shop}]}}]
  template:
    metadata: {name: "{{name}}"}
    spec: %s`, spec(repo.URL, destination))
}

func spec(url, destination string) string {
	return fmt.Sprintf(`{project: default, source: {repoURL: %q, path: app, targetRevision: main},
      destination: {name: in-cluster, namespace: %s}, syncPolicy: {automated: {}}}`, url, destination)
}

func application(name, url, destination string) string {
	return fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: %s}, spec: %s}`,
		name, spec(url, destination))
}

func shopRepo(t *testing.T) *testenv.Repo {
	repo := testenv.NewRepo(t)
	repo.Commit(map[string]string{"app/web.yaml": `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {
  selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}`})
	return repo
}

// awaitText waits until the JSON that read returns holds each of the texts.
func awaitText(t *testing.T, read func() ([]byte, error), texts ...string) {
	t.Helper()
	testenv.Eventually(t, func() error {
		answer, err := read()
		for _, text := range texts {
			if err == nil && !bytes.Contains(answer, []byte(text)) {
				return fmt.Errorf("no %s in %s", text, answer)
			}
		}
		return err
	})
}

func TestInstalledPlumbSyncs(t *testing.T) {
	t.Parallel()
	for _, confined := range []bool{false, true} {
		t.Run(fmt.Sprint("confined=", confined), func(t *testing.T) {
			t.Parallel()
			c := testenv.Shared(t)
			namespace, shop, repo := restricted(t, c), c.Namespace(t), shopRepo(t)
			flags := []string{"--replicas=2"}
			if confined {
				flags = []string{"--confine-to", shop}
			}
			if text := runInstall(t, c, namespace, append(flags, "--print")...); !strings.Contains(text, "kind: Deployment") ||
				strings.Contains(text, "kind: CustomResourceDefinition") || c.Get(t, "v1", "Service", namespace, "plumb") != nil {
				t.Fatalf("--print wrote, or printed:\n%s", text)
			}
			runInstall(t, c, namespace, flags...)
			// As after an installation with Helm or Kustomize, which leave the project to Plumb.
			c.Delete(t, "argoproj.io/v1alpha1", "AppProject", namespace, "default")
			p := startPod(t, c, namespace)
			token := p.login(t, c, namespace)
			get := func(path string) func() ([]byte, error) {
				return func() ([]byte, error) { return fetch("GET", p.web+"/api/v1/applications/"+path, token, "") }
			}
			c.Apply(t, namespace, applicationSet(repo, shop))
			awaitText(t, get("shop"), `"status":"Synced"`, `"status":"Healthy"`, `"phase":"Succeeded"`)
			if web := c.Get(t, "apps/v1", "Deployment", shop, "web"); web.Annotation(argo.InstallationAnnotation) != namespace {
				t.Errorf("another installation could take this for its own: %v", web["metadata"])
			}
			awaitText(t, get("shop/resource-tree"), `"kind":"Pod"`)
			awaitText(t, get("shop/events"), "OperationCompleted")
			if log := p.log(); strings.Contains(log, "forbidden") || strings.Contains(log, `"level":"ERROR"`) {
				t.Error("the log has errors")
			}

			elsewhere := c.Namespace(t)
			c.Apply(t, namespace, application("elsewhere", repo.URL, elsewhere))
			outcomes := map[bool]string{false: `"status":"Synced"`, true: "does not list the namespace " + elsewhere}
			awaitText(t, get("elsewhere"), outcomes[confined])
			client, err := kube.NewClient(c.ServiceAccountConfig(t, namespace, "plumb"))
			check(t, err)
			if _, err := client.List(t.Context(), kube.Selection{Resource: kube.Secrets, Namespace: elsewhere}); (err != nil) != confined {
				t.Errorf("reading another namespace's Secrets: %v", err)
			}
		})
	}
}

func TestInstalledShadowOnlyReads(t *testing.T) {
	t.Parallel()
	c := testenv.Shared(t)
	namespace := c.Install(t)
	runInstall(t, c, namespace, "--shadow")
	runInstall(t, c, namespace) // an upgrade must not end the shadow
	c.Apply(t, namespace, application("shop", shopRepo(t).URL, c.Namespace(t)))
	p := startPod(t, c, namespace)
	awaitText(t, func() ([]byte, error) { return fetch("GET", p.metrics+"/metrics", "", "") }, `sync_status="OutOfSync"`)

	client, err := kube.NewClient(c.ServiceAccountConfig(t, namespace, "plumb"))
	check(t, err)
	if err := client.Delete(t.Context(), kube.ConfigMaps, namespace, "argocd-cm", kube.DeleteOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("a deletion by the shadow's account gave %v", err)
	}
}

func TestServeAndAuditSayWhatIsMissing(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0") // takes connections, and never answers
	check(t, err)
	t.Cleanup(func() { silent.Close() })
	c := testenv.Shared(t)
	stranger := rest.CopyConfig(c.Config)
	stranger.BearerToken = "expired"
	for want, env := range map[string][]string{
		"there is no cluster to talk to":     nil,
		"the git program is not on the PATH": {"KUBECONFIG=" + c.Kubeconfig, "PATH=" + t.TempDir()},
		"connection refused":                 {kubeconfig(t, &rest.Config{Host: "https://" + refusingAddress(t)})},
		"has not answered in 10s":            {kubeconfig(t, &rest.Config{Host: "http://" + silent.Addr().String()})},
		"refuses the credentials":            {kubeconfig(t, stranger)},
	} {
		for _, args := range [][]string{{"serve", "--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"}, {"audit"}} {
			t.Run(args[0]+" "+want, func(t *testing.T) {
				t.Parallel()
				cmd := plumb(t, env, args...)
				out, err := cmd.CombinedOutput()
				if cmd.ProcessState.ExitCode() != 2 || !bytes.Contains(out, []byte(want)) || bytes.Count(out, []byte("\n")) != 1 {
					t.Errorf("got %v and %q, want the code 2 and one line with %q", err, out, want)
				}
			})
		}
	}
}

// refusingAddress returns a port that the test holds, and on which nothing listens: the near end of a connection.
func refusingAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	conn, err := net.Dial("tcp", listener.Addr().String())
	check(t, err)
	t.Cleanup(func() { conn.Close(); listener.Close() })
	return conn.LocalAddr().String()
}
