package controller_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/internal/testenv/plumbtest"
)

func TestASecondClusterComesHangsRecoversAndGoes(t *testing.T) {
	near := start(t, automated, configMap("c", "one"))
	other := testenv.Start(t, testenv.Options{NoControllers: true, Assets: os.Getenv("OLDEST_KUBEBUILDER_ASSETS")})
	far := near.NewApp("{" + cascading + ", spec: {destination: {server: null, name: far}, " +
		"syncPolicy: {automated: {prune: true}, syncOptions: [CreateNamespace=true, PrunePropagationPolicy=background]}}}")
	there := &plumbtest.App{Installation: new(*far.Installation), Name: far.Name}
	there.Cluster = other
	far.Expect("InvalidSpecError=", "far")

	register := func(token string) {
		near.Apply(t, near.Control, fmt.Sprintf(`{apiVersion: v1, kind: Secret,
			metadata: {name: far, labels: {argocd.argoproj.io/secret-type: cluster}},
			stringData: {name: far, server: %q, config: '{"bearerToken": %q, "tlsClientConfig": {"caData": %q}}'}}`,
			other.Config.Host, token, base64.StdEncoding.EncodeToString(other.Config.CAData)))
	}
	register("not-the-token")
	wantNone(t, far.Expect("ComparisonError=", "credentials"), "not-the-token")
	register(other.Config.BearerToken)
	wantValue(t, there, "c", "one")

	// A kind that only the far cluster serves is known there and nowhere else.
	other.Apply(t, "", `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.far.example},
		spec: {group: far.example, scope: Namespaced, names: {kind: Thing, plural: things},
		versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`)
	commit := push(near, configMap("c", "one"), "---\n{apiVersion: far.example/v1, kind: Thing, metadata: {name: t}}")
	far.Expect("sync=Synced", "revision="+commit)
	near.Expect("does not serve this kind")

	// Each cluster is its own schema: the field is known from Kubernetes 1.30 on.
	commit = push(near, configMap("c", "one"),
		"---\n{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {ports: [{port: 80}], trafficDistribution: PreferClose}}")
	for app, cluster := range map[*plumbtest.App]*testenv.Cluster{near: near.Cluster, far: other} {
		api, err := cluster.Client.API(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if strings.HasPrefix(api.Version, "v1.29.") {
			app.Expect("revision="+commit, "ManifestWarning=", "spec.trafficDistribution is not a")
		} else {
			app.Expect("revision="+commit, "sync=Synced")
		}
	}

	other.PauseAPIServer(t)
	push(near, configMap("c", "two"))
	wantValue(t, near, "c", "two")
	other.ResumeAPIServer(t)
	wantValue(t, there, "c", "two")

	other.StopAPIServer(t)
	push(near, configMap("c", "three"))
	wantValue(t, near, "c", "three")
	far.Expect("ComparisonError=")
	other.StartAPIServer(t)
	wantValue(t, there, "c", "three")

	near.Delete(t, "v1", "Secret", near.Control, "far")
	far.Expect("InvalidSpecError=")
	far.Remove()
	wantGone(t, far, "Application", "")
	wantValue(t, there, "c", "three")
}
