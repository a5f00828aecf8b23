package controller

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/store"
)

// The stages at which a failure is counted.
const (
	stageSource   = "source"
	stageRender   = "render"
	stageCompare  = "compare"
	stageSync     = "sync"
	stageDelete   = "delete"
	stageStatus   = "status"
	stageInternal = "internal"
)

type metrics struct {
	failures, syncs, syncSeconds *prometheus.CounterVec
	reconciles                   *prometheus.HistogramVec
	orphans                      *prometheus.GaugeVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	with := promauto.With(registry)
	m := &metrics{
		failures: with.NewCounterVec(prometheus.CounterOpts{
			Name: "plumb_failures_total", Help: "Failures in reconciling Applications, by stage.",
		}, []string{"stage"}),
		syncs: with.NewCounterVec(prometheus.CounterOpts{
			Name: "argocd_app_sync_total", Help: "Syncs that have ended.",
		}, []string{"namespace", "name", "project", "dest_server", "phase", "dry_run"}),
		syncSeconds: with.NewCounterVec(prometheus.CounterOpts{
			Name: "argocd_app_sync_duration_seconds_total", Help: "Time that syncs have taken.",
		}, []string{"namespace", "name", "project", "dest_server"}),
		reconciles: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "argocd_app_reconcile", Help: "Seconds that reconciliations take.",
			Buckets: prometheus.ExponentialBuckets(0.25, 2, 7),
		}, []string{"namespace", "dest_server"}),
		orphans: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "argocd_app_orphaned_resources_count", Help: "Objects in the destination namespace that belong to nothing.",
		}, []string{"namespace", "name", "project"}),
	}
	// An alert on a rate needs the series to be there before the first failure.
	for _, stage := range []string{stageSource, stageRender, stageCompare, stageSync, stageDelete, stageStatus, stageInternal} {
		m.failures.WithLabelValues(stage)
	}
	return m
}

func (m *metrics) failed(stage string) { m.failures.WithLabelValues(stage).Inc() }

func (m *metrics) reconciled(app *argo.Application, server string, took time.Duration) {
	m.reconciles.WithLabelValues(app.Meta.Namespace, server).Observe(took.Seconds())
}

func (m *metrics) synced(app *argo.Application, server string, state *argo.OperationState) {
	labels := []string{app.Meta.Namespace, app.Meta.Name, app.Spec.ProjectName(), server}
	dryRun := state.Operation.Sync != nil && state.Operation.Sync.DryRun
	m.syncSeconds.WithLabelValues(labels...).Add(max(state.FinishedAt.Sub(state.StartedAt).Seconds(), 0))
	m.syncs.WithLabelValues(append(labels, string(state.Phase), strconv.FormatBool(dryRun))...).Inc()
}

func (m *metrics) orphaned(app *argo.Application, counted bool, n int) {
	if labels := []string{app.Meta.Namespace, app.Meta.Name, app.Spec.ProjectName()}; counted {
		m.orphans.WithLabelValues(labels...).Set(float64(n))
	} else {
		m.orphans.DeleteLabelValues(labels...)
	}
}

// forget drops the series of an Application that is gone.
func (m *metrics) forget(name store.Name) {
	labels := prometheus.Labels{"namespace": name.Namespace, "name": name.Name}
	m.syncs.DeletePartialMatch(labels)
	m.syncSeconds.DeletePartialMatch(labels)
	m.orphans.DeletePartialMatch(labels)
}
