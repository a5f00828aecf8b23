package source

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// The values of the label request_type.
const (
	listRequests  = "ls-remote"
	fetchRequests = "fetch"
)

type metrics struct {
	requests, fetchFailures, listFailures *prometheus.CounterVec
	durations                             *prometheus.HistogramVec
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	with := promauto.With(registerer)
	counter := func(name, help, label string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"repo", label})
	}
	return &metrics{
		requests:      counter("argocd_git_request_total", "Lookups and fetches sent to git servers.", "request_type"),
		fetchFailures: counter("argocd_git_fetch_fail_total", "Fetches that failed.", "revision"),
		listFailures:  counter("argocd_git_lsremote_fail_total", "Lookups of refs that failed.", "revision"),
		durations: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "argocd_git_request_duration_seconds", Help: "Time that lookups and fetches took.",
			Buckets: []float64{0.1, 0.25, 0.5, 1, 2, 4, 10, 20},
		}, []string{"repo", "request_type"}),
	}
}

func (m *metrics) observe(repo, request string, took time.Duration, err error) {
	m.requests.WithLabelValues(repo, request).Inc()
	m.durations.WithLabelValues(repo, request).Observe(took.Seconds())
	// A failure names no revision, since one request serves many.
	if err != nil && request == listRequests {
		m.listFailures.WithLabelValues(repo, "").Inc()
	} else if err != nil {
		m.fetchFailures.WithLabelValues(repo, "").Inc()
	}
}

func (m *metrics) forget(repo string) {
	for _, vector := range []*prometheus.MetricVec{
		m.requests.MetricVec, m.fetchFailures.MetricVec, m.listFailures.MetricVec, m.durations.MetricVec,
	} {
		vector.DeletePartialMatch(prometheus.Labels{"repo": repo})
	}
}
