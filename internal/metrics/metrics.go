// Package metrics reports Applications and clusters under Argo CD's metric names. It reads them when it is scraped, and
// costs nothing in between.
package metrics

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/settings"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/internal/version"
)

// versionPatience is how long a scrape waits for all the clusters whose version is not known yet.
const versionPatience = time.Second

// Options choose what is reported beyond the default.
type Options struct {
	// Labels are the keys of Applications' labels for argocd_app_labels.
	Labels []string
	// Conditions are the types of condition for argocd_app_condition.
	Conditions []string
	// Owns says which Applications this replica reports, so that a sum over replicas counts each once. Nil owns all.
	Owns func(*argo.Application) bool
}

type collector struct {
	Options
	loader *appstate.Loader

	build, info, labels, condition                       *prometheus.Desc
	cluster, connection, objects, resources, watchEvents *prometheus.Desc
}

// New returns the collector of a loader's Applications and clusters.
func New(loader *appstate.Loader, options Options) prometheus.Collector {
	ofApp := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, append([]string{"namespace", "name", "project"}, labels...), nil)
	}
	ofCluster := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("argocd_cluster_"+name, help, append([]string{"server"}, labels...), nil)
	}
	keys, names, unfit := options.Labels, []string{}, regexp.MustCompile(`[^a-zA-Z0-9_]`)
	options.Labels = nil
	for _, key := range keys {
		if name := "label_" + unfit.ReplaceAllString(key, "_"); !slices.Contains(names, name) {
			options.Labels, names = append(options.Labels, key), append(names, name)
		}
	}
	return &collector{
		Options: options, loader: loader,
		build: prometheus.NewDesc("argocd_info", "The version of Plumb.", []string{"version"}, nil),
		info: ofApp("argocd_app_info", "The state of an Application.",
			"autosync_enabled", "repo", "dest_server", "dest_namespace", "sync_status", "health_status", "operation"),
		labels:      ofApp("argocd_app_labels", "Some labels of an Application.", names...),
		condition:   ofApp("argocd_app_condition", "An Application's conditions of one type.", "condition"),
		cluster:     ofCluster("info", "A cluster that is in use.", "k8s_version", "name"),
		connection:  ofCluster("connection_status", "1 if the cluster answers, else 0.", "k8s_version"),
		objects:     ofCluster("api_resource_objects", "Objects in the live cache."),
		resources:   ofCluster("api_resources", "Kinds that are watched."),
		watchEvents: ofCluster("events_total", "Changes that the watches have reported."),
	}
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		c.build, c.info, c.labels, c.condition, c.cluster, c.connection, c.objects, c.resources, c.watchEvents,
	} {
		out <- desc
	}
}

func gauge(desc *prometheus.Desc, value int, labels ...string) prometheus.Metric {
	for i := range labels {
		labels[i] = strings.ToValidUTF8(labels[i], "")
	}
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	out <- gauge(c.build, 1, version.String())
	current := c.loader.Settings()
	for _, app := range c.loader.Store.Apps.All() {
		if c.Owns == nil || c.Owns(app) {
			c.collectApp(out, app, current)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), versionPatience)
	defer cancel()
	for server, live := range c.loader.Clusters.InUse() {
		stats, name, release, connected := live.Stats(), "", "", 0
		if to, err := current.Clusters.Find(argo.Destination{Server: server}, ""); err == nil {
			name = to.Name
		}
		if served, err := live.Client.API(ctx); err == nil {
			if release = served.Version; stats.Err == nil {
				connected = 1
			}
		}
		out <- gauge(c.cluster, 1, server, release, name)
		out <- gauge(c.connection, connected, server, release)
		out <- gauge(c.objects, stats.Objects, server)
		out <- gauge(c.resources, stats.Kinds, server)
		out <- prometheus.MustNewConstMetric(c.watchEvents, prometheus.CounterValue, float64(stats.Events), server)
	}
}

func (c *collector) collectApp(out chan<- prometheus.Metric, app *argo.Application, current *settings.Settings) {
	of := func(labels ...string) []string {
		return append([]string{app.Meta.Namespace, app.Meta.Name, app.Spec.ProjectName()}, labels...)
	}
	repo, server, operation := "", app.Spec.Destination.Server, ""
	if sources := app.Spec.AllSources(); len(sources) > 0 {
		repo = source.NormalizeURL(source.RedactURL(sources[0].RepoURL))
	}
	if to, err := current.Clusters.Find(app.Spec.Destination, app.Spec.ProjectName()); err == nil {
		server = to.Server
	}
	if !app.Meta.DeletionTimestamp.IsZero() {
		operation = "delete"
	} else if app.Operation != nil || app.Status.OperationState != nil && !app.Status.OperationState.Phase.Done() {
		operation = "sync"
	}
	out <- gauge(c.info, 1,
		of(strconv.FormatBool(app.Spec.AutoSync() != nil), repo, server, app.Spec.Destination.Namespace,
			cmp.Or(string(app.Status.Sync.Status), "Unknown"), cmp.Or(app.Status.Health.Status, "Unknown"), operation)...)
	if len(c.Labels) > 0 {
		values := make([]string, len(c.Labels))
		for i, key := range c.Labels {
			values[i] = app.Meta.Labels[key]
		}
		out <- gauge(c.labels, 1, of(values...)...)
	}
	counts := map[string]int{}
	for _, condition := range app.Status.Conditions {
		if slices.Contains(c.Conditions, condition.Type) {
			counts[condition.Type]++
		}
	}
	for conditionType, count := range counts {
		out <- gauge(c.condition, count, of(conditionType)...)
	}
}
