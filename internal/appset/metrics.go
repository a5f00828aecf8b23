package appset

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/plumbcd/plumb/internal/store"
)

func newDurations() *prometheus.HistogramVec {
	return prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "argocd_appset_reconcile", Help: "Seconds that one reconciliation of an ApplicationSet takes.",
	}, []string{"namespace", "name"})
}

func descriptions() (info, owned *prometheus.Desc) {
	return prometheus.NewDesc("argocd_appset_info",
			"An ApplicationSet, with the reason of its ResourcesUpToDate condition.",
			[]string{"namespace", "name", "resource_update_status"}, nil),
		prometheus.NewDesc("argocd_appset_owned_applications", "How many Applications an ApplicationSet owns.",
			[]string{"namespace", "name"}, nil)
}

// Describe implements prometheus.Collector.
func (c *Controller) Describe(out chan<- *prometheus.Desc) {
	info, owned := descriptions()
	out <- info
	out <- owned
	c.durations.Describe(out)
}

// Collect implements prometheus.Collector. Each replica reports its own sets.
func (c *Controller) Collect(out chan<- prometheus.Metric) {
	info, owned := descriptions()
	for _, set := range c.store.Sets.All() {
		name := store.NameOf(&set.Meta)
		if !c.owns(name) {
			continue
		}
		reason := "Unknown"
		for _, condition := range set.Status.Conditions {
			if condition.Type == upToDateCondition {
				reason = condition.Reason
			}
		}
		out <- prometheus.MustNewConstMetric(info, prometheus.GaugeValue, 1, name.Namespace, name.Name, reason)
		out <- prometheus.MustNewConstMetric(owned, prometheus.GaugeValue, float64(len(c.appsOf(name))), name.Namespace,
			name.Name)
	}
	c.durations.Collect(out)
}
