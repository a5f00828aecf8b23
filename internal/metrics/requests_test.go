package metrics

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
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

func TestANamespaceWithNoRequestsLosesItsSeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry := prometheus.NewRegistry()
		transport := CountRequests(registry)("server", http.NewFileTransportFS(fstest.MapFS{}))
		for _, namespace := range []string{"preview", "shop", "shop"} {
			response, _ := transport.RoundTrip(httptest.NewRequest(http.MethodGet, "/api/v1/namespaces/"+namespace+"/pods", nil))
			response.Body.Close()
			time.Sleep(13 * time.Hour)
		}
		families, _ := registry.Gather()
		if series := families[0].Metric; len(series) != 1 || series[0].Counter.GetValue() != 2 {
			t.Errorf("got %v, want only the two requests for shop", series)
		}
	})
}
