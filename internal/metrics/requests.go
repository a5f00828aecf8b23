package metrics

import (
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// CountRequests registers argocd_app_k8s_request_total, and returns the wrapper of a cluster's transport that counts
// in it. Applications share their connections and watches, so the count has no labels of an Application.
func CountRequests(registry prometheus.Registerer) func(server string, next http.RoundTripper) http.RoundTripper {
	counter := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "argocd_app_k8s_request_total", Help: "Requests to destination clusters.",
	}, []string{"server", "response_code", "verb", "resource_kind", "resource_namespace", "dry_run"})
	all := &requests{counter: counter, lastSeen: map[string]time.Time{}}
	return func(server string, next http.RoundTripper) http.RoundTripper { return counting{all, server, next} }
}

// namespaceMemory is how long a namespace keeps its series with no request. Previews leave namespaces behind.
const namespaceMemory = 24 * time.Hour

type requests struct {
	counter *prometheus.CounterVec

	mu       sync.Mutex
	lastSeen map[string]time.Time // by namespace
	swept    time.Time
}

// see notes a request to a namespace, and now and then drops the series of those that have had none.
func (r *requests) see(namespace string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if r.lastSeen[namespace] = now; now.Sub(r.swept) < time.Hour {
		return
	}
	r.swept = now
	for namespace, seen := range r.lastSeen {
		if now.Sub(seen) > namespaceMemory {
			r.counter.DeletePartialMatch(prometheus.Labels{"resource_namespace": namespace})
			delete(r.lastSeen, namespace)
		}
	}
}

type counting struct {
	*requests
	server string
	next   http.RoundTripper
}

func (c counting) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := c.next.RoundTrip(r)
	code := 0
	if err == nil {
		code = response.StatusCode
	}
	verb, resource, namespace := describe(r)
	c.see(namespace)
	dryRun := strconv.FormatBool(strings.Contains(r.URL.RawQuery, "dryRun="))
	series, unfit := c.counter.GetMetricWithLabelValues(c.server, strconv.Itoa(code), verb, resource, namespace, dryRun)
	if unfit == nil {
		series.Inc()
	}
	return response, err
}

// describe reads a request to Kubernetes. One for discovery or a schema has no resource.
func describe(r *http.Request) (verb, resource, namespace string) {
	var parts []string
	if _, rest, core := strings.Cut(r.URL.Path, "/api/v1/"); core {
		parts = strings.Split(rest, "/")
	} else if _, rest, grouped := strings.Cut(r.URL.Path, "/apis/"); grouped && strings.Count(rest, "/") >= 2 {
		parts = strings.Split(rest, "/")[2:]
	}
	if len(parts) > 2 && parts[0] == "namespaces" {
		namespace, parts = parts[1], parts[2:]
	}
	if len(parts) > 0 {
		resource = parts[0]
	}
	switch {
	case r.Method == http.MethodPost:
		verb = "Create"
	case r.Method == http.MethodPut:
		verb = "Update"
	case r.Method == http.MethodPatch:
		verb = "Patch"
	case r.Method == http.MethodDelete:
		verb = "Delete"
	case strings.Contains(r.URL.RawQuery, "watch="):
		verb = "Watch"
	case len(parts) == 1:
		verb = "List"
	default:
		verb = "Get"
	}
	return verb, resource, namespace
}
