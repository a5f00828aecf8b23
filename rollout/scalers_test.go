package rollout_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/rollout"
)

// disturbed returns a client whose requests get the status that answer returns, unless that is 0.
func disturbed(t *testing.T, answer func(*http.Request) int) *kube.Client {
	t.Helper()
	config := rest.CopyConfig(testenv.Shared(t).Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return testenv.Transport(func(r *http.Request) (*http.Response, error) {
			if status := answer(r); status != 0 {
				return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(""))}, nil
			}
			return next.RoundTrip(r)
		})
	})
	client, err := kube.NewClient(config)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func workload(name string, replicas int, image string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {replicas: %d,
  selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, image: %[3]s}]}}}}`,
		name, replicas, image)
}

func TestReplicasWhileAutoscalersCannotBeListed(t *testing.T) {
	t.Parallel()
	type wrapped struct{ rollout.Live } // no ScalerFinder
	for name, tc := range map[string]struct {
		status      int
		wrap, waits bool
		want        string
	}{
		"unavailable":          {status: 503, waits: true, want: "scaled 2 old, resized 1 old, plain 1 new"},
		"busy":                 {status: 429, waits: true, want: "scaled 2 old, resized 1 old, plain 1 new"},
		"forbidden":            {status: 403, want: "scaled 2 new, resized 0 new, plain 1 new"},
		"unavailable, wrapped": {status: 503, wrap: true, want: "scaled 2 new, resized 1 new, plain 1 new"},
		"forbidden, wrapped":   {status: 403, wrap: true, want: "scaled 2 new, resized 0 new, plain 1 new"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := testenv.Shared(t)
			namespace := cluster.Namespace(t)
			want := func(want string) {
				t.Helper()
				var got []string
				for _, name := range []string{"scaled", "resized", "plain"} {
					o := cluster.Get(t, "apps/v1", "Deployment", namespace, name)
					image := o.Maps("spec", "template", "spec", "containers")[0].String("image")
					got = append(got, fmt.Sprint(name, " ", o.Get("spec", "replicas"), " ", image))
				}
				if strings.Join(got, ", ") != want {
					t.Errorf("got %q, want %s", got, want)
				}
			}
			runner, request := directly(t, namespace,
				workload("scaled", 1, "old"), workload("resized", 1, "old"), workload("plain", 1, "old"))
			if _, err := runner.Run(t.Context(), request); err != nil {
				t.Fatal(err)
			}
			cluster.Apply(t, namespace, `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: h},
  spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: scaled}}}`)
			if _, err := cluster.Client.Patch(t.Context(), request.Items[0].Resource, namespace, "scaled",
				types.MergePatchType, []byte(`{"spec":{"replicas":2}}`),
				kube.WriteOptions{Manager: "scaler", Subresource: "scale"}); err != nil {
				t.Fatal(err)
			}

			var mended atomic.Bool
			runner, request = directly(t, namespace,
				workload("scaled", 1, "new"), workload("resized", 0, "new"), workload("plain", 1, "new"))
			runner.Live = rollout.Direct(disturbed(t, func(r *http.Request) int {
				if strings.HasSuffix(r.URL.Path, "/horizontalpodautoscalers") && !mended.Load() {
					return tc.status
				}
				return 0
			}))
			if tc.wrap {
				runner.Live = wrapped{runner.Live}
			}
			state, err := runner.Run(t.Context(), request)
			if want(tc.want); tc.waits {
				if err == nil || !strings.Contains(err.Error(), "cannot list horizontalpodautoscalers") {
					t.Errorf("got the error %v", err)
				}
				mended.Store(true)
				state, err = runner.Step(t.Context(), request, state)
				want("scaled 2 new, resized 0 new, plain 1 new")
			}
			if err != nil || state.Phase != rollout.Succeeded {
				t.Errorf("got %v and %+v", err, state)
			}
		})
	}
}
