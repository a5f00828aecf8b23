package manifest_test

import (
	"errors"
	"fmt"

	"github.com/plumbcd/plumb/manifest"
)

func ExampleDecode() {
	manifests, err := manifest.Decode("app/all.yaml", []byte(`apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
---
apiVersion: v1
knd: Service
metadata: {name: web}
`))
	fmt.Println(manifests[0].Object.Key())
	fmt.Println(err)
	// Output:
	// ConfigMap settings
	// app/all.yaml:5: web: kind is missing
}

func ExampleManifest_Fault() {
	manifests, _ := manifest.Decode("app/web.yaml", []byte(`apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 400
`))
	fmt.Println(manifests[0].Fault(manifest.Fields("spec", "replicas"), errors.New("is above the team's limit")))
	// Output: app/web.yaml:5: Deployment web: spec.replicas is above the team's limit
}

func ExampleObject_YAML() {
	text, _ := manifest.Object{"answers": []any{"no", false}, "port": int64(80)}.YAML()
	fmt.Print(string(text))
	// Output:
	// answers:
	// - "no"
	// - false
	// port: 80
}
