package schema_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/client-go/rest"

	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

func ExampleCheck() {
	manifests, err := manifest.Decode("app/all.yaml", []byte(`apiVersion: shop.example/v1
kind: Banner
metadata: {name: sale}
spec:
  country: NO
  color: red
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: banners.shop.example}
spec:
  group: shop.example
  names: {kind: Banner, plural: banners}
  versions:
  - name: v1
    served: true
    schema:
      openAPIV3Schema:
        properties:
          spec: {type: object, properties: {country: {type: string}, colour: {type: string}}}
`))
	if err != nil {
		log.Fatal(err)
	}
	banner, types := manifests[0], schema.FromCRD(manifests[1].Object)
	for _, fault := range schema.Check(banner, types[banner.Object.GVK()]) {
		fmt.Println(fault)
	}
	// Output:
	// app/all.yaml:5: Banner sale: spec.country is the boolean NO, but must be a string; quote it
	// app/all.yaml:6: Banner sale: spec.color is not a known field; did you mean colour?
}

func ExampleCatalog() {
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	client, err := kube.NewClient(config)
	if err != nil {
		log.Fatal(err)
	}
	gvk := schema.GroupVersionKind{Version: "v1", Kind: "Service"}
	service, err := schema.NewCatalog(client).Type(context.Background(), gvk)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(service.Field("spec").Field("ports").Keys)
}
