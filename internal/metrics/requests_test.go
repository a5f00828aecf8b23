package metrics

import (
	"net/http/httptest"
	"strings"
	"testing"
)

func TestDescribe(t *testing.T) {
	for line, want := range map[string]string{
		"GET /api/v1/namespaces/shop/pods":                               "List pods shop",
		"GET /api/v1/namespaces/shop":                                    "Get namespaces ",
		"GET /api/v1/namespaces/shop/pods/web/log":                       "Get pods shop",
		"GET /apis/apps/v1/deployments?watch=true":                       "Watch deployments ",
		"PATCH /k8s/clusters/c1/apis/apps/v1/namespaces/a/deployments/b": "Patch deployments a",
		"GET /apis/apps/v1":                                              "Get  ",
		"GET /openapi/v3/apis/apps/v1":                                   "Get  ",
	} {
		method, target, _ := strings.Cut(line, " ")
		verb, resource, namespace := describe(httptest.NewRequest(method, target, nil))
		if got := verb + " " + resource + " " + namespace; got != want {
			t.Errorf("%s is %q, want %q", line, got, want)
		}
	}
}
