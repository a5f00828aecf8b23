package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

const settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: b}}"

func TestPodsAreSimulated(t *testing.T) {
	c := Shared(t)
	namespace := c.Namespace(t)
	for _, tc := range []struct{ name, image, restart, want, state string }{
		{"waits", "hang", "Always", "Pending", ""},
		{"runs", "web", "Always", "Running", "running"},
		{"crashes", "fail", "Always", "Running", "waiting"},
		{"completes", "job", "Never", "Succeeded", "terminated"},
		{"fails", "fail", "Never", "Failed", "terminated"},
	} {
		c.Apply(t, namespace, fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s},
  spec: {nodeName: node, restartPolicy: %s, containers: [{name: main, image: %s}]}}`, tc.name, tc.restart, tc.image))
		Eventually(t, func() error {
			status := c.Get(t, "v1", "Pod", namespace, tc.name).Map("status")
			if status.String("phase") != tc.want ||
				tc.state != "" && status.Maps("containerStatuses")[0].Map("state", tc.state) == nil {
				return fmt.Errorf("the Pod that %s has the status %v", tc.name, status)
			}
			return nil
		})
	}
	if phase := c.Get(t, "v1", "Pod", namespace, "waits").String("status", "phase"); phase != "Pending" {
		t.Errorf("the Pod that waits is %s", phase)
	}
	c.Delete(t, "v1", "Pod", namespace, "runs")
	Eventually(t, func() error {
		if c.Get(t, "v1", "Pod", namespace, "runs") != nil {
			return errors.New("the deleted Pod is still there")
		}
		return nil
	})
}

func TestDeploymentBecomesAvailable(t *testing.T) {
	c := Shared(t)
	namespace := c.Install(t)
	c.Apply(t, namespace, `
---
# Nothing here.
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web}]}`)
	Eventually(t, func() error {
		if n, _ := c.Get(t, "apps/v1", "Deployment", namespace, "web").Int("status", "availableReplicas"); n != 2 {
			return fmt.Errorf("%d replicas are available", n)
		}
		return nil
	})
}

func TestServiceAccountHasOnlyWhatIsBound(t *testing.T) {
	c := Shared(t)
	namespace := c.Install(t)
	client, err := kube.NewClient(c.ServiceAccountConfig(t, namespace, "reader"))
	check(t, err)
	read := func() error {
		_, err := client.Get(t.Context(), kube.ConfigMaps, namespace, "argocd-cm")
		return err
	}
	if err := read(); !apierrors.IsForbidden(err) {
		t.Fatalf("without a binding: %v", err)
	}
	c.Apply(t, namespace, `
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: reader}]`)
	Eventually(t, read)
}

func TestWebhooks(t *testing.T) {
	c := Shared(t)
	mutated, guarded := c.Namespace(t), c.Namespace(t)
	server := c.Webhook(t, mutated, Webhook{Mutating: true, Resources: []string{"configmaps"},
		Admit: func(o manifest.Object) error {
			o.Set("changed", "data", "a")
			return nil
		}})
	c.Webhook(t, guarded, Webhook{Admit: func(manifest.Object) error { return errors.New("not today") }})

	if got := c.Apply(t, mutated, settings)[0].String("data", "a"); got != "changed" || server.Calls() != 1 {
		t.Errorf("got %q after %d calls", got, server.Calls())
	}
	server.SetDown(true)
	for namespace, want := range map[string]string{mutated: "failed calling webhook", guarded: "not today"} {
		_, err := c.sandbox.Apply(t.Context(), "test", namespace, settings)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAPIServerFaults(t *testing.T) {
	log := filepath.Join(t.TempDir(), "audit.log")
	c := Start(t, Options{NoControllers: true, AuditLog: log})
	c.Apply(t, "default", settings)
	read := func(limit time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		defer cancel()
		_, err := c.Client.Get(ctx, kube.ConfigMaps, "default", "settings")
		return err
	}

	c.PauseAPIServer(t)
	Eventually(t, func() error {
		if err := read(200 * time.Millisecond); !errors.Is(err, context.DeadlineExceeded) {
			return errors.Join(errors.New("the paused server answers"), err)
		}
		return nil
	})
	c.ResumeAPIServer(t)
	check(t, read(time.Minute))

	c.StopAPIServer(t)
	Eventually(t, func() error {
		if err := read(time.Minute); !errors.Is(err, syscall.ECONNREFUSED) {
			return errors.Join(errors.New("the stopped server does not refuse"), err)
		}
		return nil
	})
	c.StartAPIServer(t)
	check(t, read(time.Minute))

	events, err := os.ReadFile(log)
	check(t, err)
	if text := string(events); !strings.Contains(text, "configmaps/settings") || strings.Contains(text, "/readyz") {
		t.Errorf("the audit log must hold the user's requests alone:\n%s", text)
	}
}
