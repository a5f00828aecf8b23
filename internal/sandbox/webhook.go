package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json"

	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// A Webhook describes an admission webhook. It sees creates and updates, dry runs included.
type Webhook struct {
	// Mutating makes the changes that Admit makes to the object count. Otherwise the webhook validates.
	Mutating bool
	// Resources are plural names in any group, such as "deployments". None means all.
	Resources []string
	// NoDryRun makes the webhook deny every dry run.
	NoDryRun bool
	// Admit judges an object. Its error denies the request.
	Admit func(o manifest.Object) error
}

// A WebhookServer serves an installed webhook.
type WebhookServer struct {
	hook          Webhook
	cluster       *Cluster
	server        *httptest.Server
	configuration manifest.Object
	calls         atomic.Int64
	probed, down  atomic.Bool
}

// The second webhook shows when the API server has taken up the configuration, without a call of Admit.
const webhookConfiguration = `
apiVersion: admissionregistration.k8s.io/v1
kind: %[1]sWebhookConfiguration
metadata: {name: %[2]s}
webhooks:
  - name: admit.sandbox.plumb.dev
    clientConfig: {url: "%[3]s/admit", caBundle: %[4]s}
    rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: %[6]s, scope: Namespaced}]
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[5]q}}
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 30
  - name: probe.sandbox.plumb.dev
    clientConfig: {url: "%[3]s/probe", caBundle: %[4]s}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}]
    objectSelector: {matchLabels: {%[2]s: probe}}
    admissionReviewVersions: [v1]
    sideEffects: None
`

// Webhook serves a webhook for the objects of one namespace, and returns once the API server calls it.
func (c *Cluster) Webhook(ctx context.Context, namespace string, hook Webhook) (*WebhookServer, error) {
	w := &WebhookServer{hook: hook, cluster: c}
	w.server = httptest.NewUnstartedServer(w)
	w.server.Config.ErrorLog = log.New(io.Discard, "", 0) // the API server drops spare connections half made
	w.server.StartTLS()
	if err := w.install(ctx, namespace); err != nil {
		w.server.Close()
		return nil, fmt.Errorf("install a webhook: %w", err)
	}
	return w, nil
}

func (w *WebhookServer) install(ctx context.Context, namespace string) error {
	name, kind := "sandbox-"+strings.ToLower(rand.Text()), "Validating"
	if w.hook.Mutating {
		kind = "Mutating"
	}
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: w.server.Certificate().Raw})
	authority := base64.StdEncoding.EncodeToString(certificate)
	resources := `["` + cmp.Or(strings.Join(w.hook.Resources, `", "`), "*") + `"]`
	stored, err := w.cluster.Apply(ctx, "sandbox", "",
		fmt.Sprintf(webhookConfiguration, kind, name, w.server.URL, authority, namespace, resources))
	if err != nil {
		return err
	}
	w.configuration = stored[0]

	probe := manifest.Object{"apiVersion": "v1", "kind": "Namespace"}
	probe.Set(name, "metadata", "name")
	probe.Set("probe", "metadata", "labels", name)
	return Await(ctx, func() error {
		_, err := w.cluster.Client.Create(ctx, kube.Namespaces, probe, kube.WriteOptions{DryRun: true})
		if err == nil && !w.probed.Load() {
			return errors.New("the API server does not call it")
		}
		return err
	})
}

// Calls returns how often Admit has been called.
func (w *WebhookServer) Calls() int { return int(w.calls.Load()) }

// SetDown makes the webhook fail, so that the API server refuses every write that it covers, or work again.
func (w *WebhookServer) SetDown(down bool) { w.down.Store(down) }

// Close removes the webhook.
func (w *WebhookServer) Close(ctx context.Context) error {
	defer w.server.Close()
	resource, err := w.cluster.Client.Resource(ctx, w.configuration.GVK())
	if err != nil {
		return err
	}
	return w.cluster.Client.Delete(ctx, resource, "", w.configuration.Name(), kube.DeleteOptions{})
}

type admissionReview struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Request    admissionRequest  `json:"request,omitzero"`
	Response   admissionResponse `json:"response"`
}

type admissionRequest struct {
	UID    string          `json:"uid"`
	DryRun bool            `json:"dryRun"`
	Object manifest.Object `json:"object"`
}

type admissionResponse struct {
	UID     string `json:"uid"`
	Allowed bool   `json:"allowed"`
	Status  struct {
		Message string `json:"message"`
	} `json:"status,omitzero"`
	PatchType string `json:"patchType,omitzero"`
	Patch     []byte `json:"patch,omitzero"`
}

func (w *WebhookServer) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	if w.down.Load() {
		http.Error(out, "the webhook is down", http.StatusServiceUnavailable)
		return
	}
	var review admissionReview
	if err := json.UnmarshalRead(r.Body, &review); err != nil {
		http.Error(out, err.Error(), http.StatusBadRequest)
		return
	}
	review.Response = admissionResponse{UID: review.Request.UID, Allowed: true}
	if r.URL.Path == "/probe" {
		w.probed.Store(true)
	} else if err := w.admit(review.Request, &review.Response); err != nil {
		review.Response.Allowed, review.Response.Status.Message = false, err.Error()
	}
	review.Request = admissionRequest{}
	out.Header().Set("Content-Type", "application/json")
	_ = json.MarshalWrite(out, review) // the API server reports a broken answer
}

func (w *WebhookServer) admit(request admissionRequest, response *admissionResponse) (err error) {
	if request.DryRun && w.hook.NoDryRun {
		return errors.New("the webhook does not support dry run")
	}
	w.calls.Add(1)
	if err := w.hook.Admit(request.Object); err != nil || !w.hook.Mutating {
		return err
	}
	response.PatchType = "JSONPatch"
	response.Patch, err = json.Marshal([]map[string]any{{"op": "replace", "path": "", "value": request.Object}})
	return err
}
