package rollout_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
	"github.com/plumbcd/plumb/schema"
)

func hookWith(image string) string {
	return `{apiVersion: batch/v1, kind: Job, metadata: {name: hook, annotations: {argocd.argoproj.io/hook: PreSync}},
  spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: job, image: ` + image + `}]}}}}`
}

func inWave(name string, wave int) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap,
  metadata: {name: %s, annotations: {argocd.argoproj.io/sync-wave: "%d"}}}`, name, wave)
}

func pack(t *testing.T, documents ...string) []manifest.Packed {
	t.Helper()
	manifests, err := manifest.Decode("app.yaml", []byte(strings.Join(documents, "\n---\n")))
	packed := make([]manifest.Packed, len(manifests))
	for i := 0; i < len(manifests) && err == nil; i++ {
		packed[i], err = manifests[i].Pack()
	}
	if err != nil {
		t.Fatal(err)
	}
	return packed
}

func directly(t *testing.T, namespace string, documents ...string) (*rollout.Runner, rollout.Request) {
	t.Helper()
	client := testenv.Shared(t).Client
	set, err := rollout.Load(t.Context(), client, pack(t, documents...), rollout.Placement{Namespace: namespace})
	if err != nil {
		t.Fatal(err)
	}
	applier := apply.New(client, schema.NewCatalog(client))
	runner := &rollout.Runner{Client: client, Applier: applier, Live: rollout.Direct(client)}
	return runner, rollout.Request{Items: set.Items}
}

func TestRunGoesThroughHooksWavesAndPrunes(t *testing.T) {
	t.Parallel()
	cluster := testenv.Shared(t)
	namespace := cluster.Namespace(t)
	runner, request := directly(t, namespace, inWave("last", 2), inWave("first", -1), hookWith("job"))
	old := cluster.Apply(t, namespace, inWave("old", 0))[0]
	request.Stale, request.Prune = []rollout.Present{{Resource: kube.ConfigMaps, Object: old}}, true

	state, err := runner.Run(t.Context(), request)
	var got []string
	for _, result := range state.Results {
		got = append(got, result.Key.Name+" "+string(result.Outcome))
	}
	want := []string{"hook Synced", "first Synced", "old Pruned", "last Synced"}
	if err != nil || state.Phase != rollout.Succeeded || !slices.Equal(got, want) {
		t.Fatalf("got %v, %s (%s) and %q", err, state.Phase, state.Message, got)
	}
	if cluster.Get(t, "v1", "ConfigMap", namespace, "old") != nil ||
		cluster.Get(t, "v1", "ConfigMap", namespace, "last") == nil {
		t.Error("the cluster is not as the results say")
	}
}

func TestRunAppliesNothingAfterAHookThatFailsOrIsInterrupted(t *testing.T) {
	t.Parallel()
	cluster := testenv.Shared(t)
	for image, want := range map[string]error{"fail": nil, "hang": context.Canceled} {
		namespace := cluster.Namespace(t)
		runner, request := directly(t, namespace, hookWith(image), inWave("later", 0))
		ctx, cancel := context.WithCancel(t.Context())
		if want != nil {
			runner.Progress = func(rollout.State) { cancel() }
		}
		state, err := runner.Run(ctx, request)
		if cancel(); err != nil {
			state = runner.Terminate(t.Context(), state, "stopped")
		}
		if !errors.Is(err, want) || state.Phase != rollout.Failed ||
			cluster.Get(t, "v1", "ConfigMap", namespace, "later") != nil {
			t.Errorf("%s: got %v and %+v", image, err, state)
		}
	}
}

// gears returns a CRD, and an object of it that has a field in its metadata.
func gears(group, field string) []string {
	return []string{fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1,
  kind: CustomResourceDefinition, metadata: {name: gears.%s}, spec: {group: %[1]s, scope: Namespaced,
  names: {kind: Gear, plural: gears},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, group),
		"{apiVersion: " + group + "/v1, kind: Gear, metadata: {name: first, " + field + ": {a: b}}}"}
}

func TestMetadataIsCheckedUnderACRDOfTheSameSet(t *testing.T) {
	t.Parallel()
	namespace := testenv.Shared(t).Namespace(t)
	runner, request := directly(t, namespace, gears(namespace+".example.com", "lables")...)
	const want = "app.yaml:6: Gear first: metadata.lables is not a known field; did you mean labels?"
	if err := runner.Check(t.Context(), request); err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestLoadAsksASharedCatalogForNoSchemaTwice(t *testing.T) {
	t.Parallel()
	var requests atomic.Int64
	client := disturbed(t, func(r *http.Request) int {
		if strings.HasPrefix(r.URL.Path, "/openapi") {
			requests.Add(1)
		}
		return 0
	})
	manifests := pack(t, gears("load.example.com", "labels")...)
	placement := rollout.Placement{Schemas: schema.NewCatalog(client)}
	for _, first := range []bool{true, false} {
		if _, err := rollout.Load(t.Context(), client, manifests, placement); err != nil {
			t.Fatal(err)
		}
		if sent := requests.Swap(0); (sent > 0) != first {
			t.Errorf("first load: %t; got %d requests for schemas", first, sent)
		}
	}
}

func TestLibraryExample(t *testing.T) {
	t.Parallel()
	cluster, dir := testenv.Shared(t), t.TempDir()
	namespace, program := cluster.Namespace(t), filepath.Join(dir, "syncfolder")
	if out, err := exec.Command("go", "-C", "../examples/library", "build", "-o", program).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for _, step := range []struct{ colour, want string }{
		{"red", "ConfigMap NS/web is new\n"},
		{"red", ""},
		{"blue", `ConfigMap NS/web: data.colour: "blue" in git, "red" in the cluster` + "\n"},
		{"blue", ""},
		{"7", "web.yaml:1: ConfigMap web: data.colour is the number 7, but must be a string; quote it\n"},
	} {
		text := "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {colour: " + step.colour + "}}"
		if err := os.WriteFile(filepath.Join(dir, "web.yaml"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		cmd := exec.Command(program, dir, namespace)
		cmd.Env = append(os.Environ(), "KUBECONFIG="+cluster.Kubeconfig)
		out, err := cmd.CombinedOutput()
		got, fails := strings.ReplaceAll(string(out), namespace, "NS"), step.colour == "7"
		if (err != nil) != fails || got != step.want && (!fails || !strings.HasSuffix(got, step.want)) {
			t.Errorf("%s: got %v and %q, want %q", step.colour, err, got, step.want)
		}
	}
}

func TestAnEarlierHookThatCannotBeReadDoesNotPassForThisOne(t *testing.T) {
	t.Parallel()
	cluster := testenv.Shared(t)
	namespace := cluster.Namespace(t)
	runner, request := directly(t, namespace, hookWith("job"))
	runs := map[string]bool{}
	for range 2 {
		if state, err := runner.Run(t.Context(), request); err != nil || state.Phase != rollout.Succeeded {
			t.Fatalf("got %v and %+v", err, state)
		}
		runs[cluster.Get(t, "batch/v1", "Job", namespace, "hook").String("metadata", "uid")] = true
		var reads atomic.Int64
		runner.Client = disturbed(t, func(r *http.Request) int {
			if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/jobs/hook") && reads.Add(1) <= 2 {
				return http.StatusServiceUnavailable
			}
			return 0
		})
		runner.Live = rollout.Direct(runner.Client)
	}
	if len(runs) != 2 {
		t.Error("the hook did not run again")
	}
}
