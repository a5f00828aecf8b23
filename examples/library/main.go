// Command syncfolder shows how the cluster differs from a folder of YAML, and then syncs it: syncfolder DIR NAMESPACE
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
	"github.com/plumbcd/plumb/schema"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: syncfolder DIR NAMESPACE")
	}
	var manifests []manifest.Packed
	for _, file := range must(filepath.Glob(filepath.Join(os.Args[1], "*.yaml"))) {
		for _, m := range must(manifest.Decode(file, must(os.ReadFile(file)))) {
			manifests = append(manifests, must(m.Pack()))
		}
	}
	config := must(clientcmd.BuildConfigFromKubeconfigGetter("", clientcmd.NewDefaultClientConfigLoadingRules().Load))
	ctx, client := context.Background(), must(kube.NewClient(config))
	set := must(rollout.Load(ctx, client, manifests, rollout.Placement{Namespace: os.Args[2]}))
	applier := apply.New(client, schema.NewCatalog(client))
	runner := rollout.Runner{Client: client, Applier: applier, Live: rollout.Direct(client)}

	for _, item := range set.Items {
		if item.Hook || item.Unserved != nil {
			continue
		}
		verdict := applier.Compare(ctx, item.Target(nil), must(runner.Live.Get(ctx, item.Resource, item.Key)))
		if verdict.Missing {
			fmt.Println(item.Key, "is new")
		}
		for _, change := range verdict.Changes {
			fmt.Printf("%s: %s\n", item.Key, change)
		}
	}
	if state := must(runner.Run(ctx, rollout.Request{Items: set.Items})); state.Phase != rollout.Succeeded {
		log.Fatal(state.Message)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
