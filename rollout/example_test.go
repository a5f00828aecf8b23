package rollout_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
	"github.com/plumbcd/plumb/schema"
)

func ExampleRunner_Run() {
	config, err := clientcmd.BuildConfigFromKubeconfigGetter("", clientcmd.NewDefaultClientConfigLoadingRules().Load)
	if err != nil {
		log.Fatal(err)
	}
	client, err := kube.NewClient(config)
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	settings := manifest.Packed{JSON: []byte(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}}`)}
	set, err := rollout.Load(ctx, client, []manifest.Packed{settings}, rollout.Placement{Namespace: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	runner := rollout.Runner{
		Client: client, Applier: apply.New(client, schema.NewCatalog(client)), Live: rollout.Direct(client),
		Progress: func(state rollout.State) { fmt.Println(state.Message) },
	}
	state, err := runner.Run(ctx, rollout.Request{Items: set.Items})
	fmt.Println(state.Phase, err)
}

func ExampleMarksOf() {
	job := manifest.Object{"apiVersion": "batch/v1", "kind": "Job"}
	job.Set("pre-upgrade", "metadata", "annotations", "helm.sh/hook")
	job.Set("-1", "metadata", "annotations", "argocd.argoproj.io/sync-wave")
	marks := rollout.MarksOf(job)
	fmt.Println(marks.Hook, marks.Stages, marks.Wave)
	// Output: true [PreSync] -1
}

func ExampleOptions_With() {
	options := rollout.Options{"Prune=false", "PruneLast=true"}.With(rollout.Options{"Prune=confirm", "Replace=yes"})
	fmt.Println(options.Value("Prune"), options.On("PruneLast"), options.Unknown())
	// Output: confirm true [Replace=yes]
}
