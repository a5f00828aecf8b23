package diff_test

import (
	"fmt"

	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/manifest"
)

func ExampleCompare() {
	git, _ := manifest.FromJSON([]byte(`{"kind": "ConfigMap", "data": {"mode": "live", "level": "info"}}`))
	live, _ := manifest.FromJSON([]byte(`{"kind": "ConfigMap",
		"data": {"mode": "live", "level": "debug", "old": "1", "note": "by hand"},
		"metadata": {"managedFields": [
			{"manager": "argocd-controller", "operation": "Apply", "fieldsV1": {"f:data": {"f:mode": {}, "f:old": {}}}},
			{"manager": "kubectl-edit", "operation": "Update", "fieldsV1": {"f:data": {"f:level": {},
    "f:note": {}}}}]}}`))

	plan := diff.Compare(diff.Prepare(git, nil), live, diff.Options{})
	for _, change := range plan.Changes {
		fmt.Println(change)
	}
	fmt.Println("added:", plan.Added[0].Path)
	// Output:
	// data.level: "info" in git, "debug" in the cluster (set by kubectl-edit)
	// data.old: not in git, "1" in the cluster
	// added: data.note
}

func ExampleSpare() {
	git := manifest.Object{"spec": map[string]any{"replicas": int64(1), "paused": true}}
	live := manifest.Object{"spec": map[string]any{"replicas": int64(5), "paused": false}}

	ignore, _ := diff.NewIgnore(diff.Rule{JSONPointers: []string{"/spec/replicas"}})
	spared, _, _ := diff.Spare(git, live, diff.Sparing{Ignore: ignore})
	fmt.Println(diff.Compare(spared, live, diff.Options{}).Changes)
	// Output: [spec.paused: true in git, false in the cluster]
}

func ExampleRedactPair() {
	before := manifest.Object{"kind": "Secret", "data": map[string]any{"user": "YWRtaW4=", "word": "b2xk"}}
	after := manifest.Object{"kind": "Secret", "data": map[string]any{"user": "YWRtaW4=", "word": "bmV3"}}

	before, after = diff.RedactPair(before, after)
	fmt.Println(before["data"])
	fmt.Println(after["data"])
	// Output:
	// map[user:++++++++ word:++++++++]
	// map[user:++++++++ word:++++++++++++]
}
