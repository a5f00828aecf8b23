package apply_test

import (
	"context"
	"fmt"
	"log"

	"github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/internal/sandbox"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

func Example() {
	cluster, err := sandbox.Start(sandbox.Options{NoControllers: true}) // any *rest.Config will do
	if err != nil {
		log.Panic(err)
	}
	defer cluster.Close()
	client, err := kube.NewClient(cluster.Config)
	if err != nil {
		log.Panic(err)
	}
	ctx, applier := context.Background(), apply.New(client, schema.NewCatalog(client))

	var live manifest.Object
	for _, value := range []string{"low", "low", "high", "3"} {
		manifests, err := manifest.Decode("class.yaml", []byte(`apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: batch}
description: `+value))
		if err != nil {
			log.Panic(err)
		}
		target := apply.Target{Manifest: manifests[0]}
		changes := applier.Compare(ctx, target, live).Changes
		result, err := applier.Write(ctx, target, live)
		if err != nil {
			fmt.Println(err)
			return
		}
		live = result.Object
		fmt.Println(result.Action, changes)
	}
	// Output:
	// Created []
	// Unchanged []
	// Configured [description: "high" in git, "low" in the cluster]
	// class.yaml:4: PriorityClass batch: description is the number 3, but must be a string; quote it
}
