package install_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/plumbcd/plumb/deploy"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/manifest"
)

var (
	// A selector, like a line of /metrics, is a name with labels in braces.
	selector    = regexp.MustCompile(`(\w+)\{([^}]*)\}`)
	matcher     = regexp.MustCompile(`(\w+)(=|!=|=~|!~)"([^"]*)"`)
	grouping    = regexp.MustCompile(`by \(([^)]*)\)`)
	placeholder = regexp.MustCompile(`\{\{ ?(?:\$labels\.)?(\w+) ?\}\}`)
)

// queries returns the expressions of the alerts and the dashboard, each with the text that names its labels.
func queries(t *testing.T) map[string]string {
	read := func(name string) manifest.Object {
		data, err := deploy.Chart.ReadFile("chart/monitoring/" + name)
		check(t, err)
		value, err := manifest.DecodeValue(name, data)
		check(t, err)
		return value.(map[string]any)
	}
	all := map[string]string{}
	for _, rule := range read("alerts.yaml").Maps("groups")[0].Maps("rules") {
		all[rule.String("expr")] = rule.String("annotations", "summary")
	}
	for _, panel := range read("dashboard.json").Maps("panels") {
		for _, target := range panel.Maps("targets") {
			all[target.String("expr")] = target.String("legendFormat")
		}
	}
	return all
}

// exported returns the names of each metric's labels, with those that Prometheus adds.
func exported(metrics string) map[string][]string {
	labels := map[string][]string{"up": {"job", "instance"}}
	for line := range strings.Lines(metrics) {
		name := line[:strings.IndexAny(line, "{ ")]
		labels[name] = []string{"job", "instance"}
		for _, pair := range matcher.FindAllStringSubmatch(line, -1) {
			labels[name] = append(labels[name], pair[1])
		}
	}
	return labels
}

func unknownNames(expression, text string, metrics map[string][]string) (faults []error) {
	selectors := selector.FindAllStringSubmatch(expression, -1)
	if len(selectors) == 0 || len(selectors) < len(regexp.MustCompile(`\b(argocd|plumb|process)_`).FindAllString(expression, -1)) {
		return []error{fmt.Errorf("%s: each metric needs a job", expression)}
	}
	var used []string
	for _, by := range grouping.FindAllStringSubmatch(expression, -1) {
		used = append(used, strings.Split(by[1], ", ")...)
	}
	for _, label := range placeholder.FindAllStringSubmatch(text, -1) {
		if len(used) > 0 && !slices.Contains(used, label[1]) {
			faults = append(faults, fmt.Errorf("%s drops the label %s", expression, label[1]))
		}
		used = append(used, label[1])
	}
	for _, s := range selectors {
		labels := slices.Clone(used)
		for _, pair := range matcher.FindAllStringSubmatch(s[2], -1) {
			labels = append(labels, pair[1])
		}
		for _, label := range labels {
			if !slices.Contains(metrics[s[1]], label) {
				faults = append(faults, fmt.Errorf("%s with the label %s is not exported", s[1], label))
			}
		}
	}
	return faults
}

func TestMonitoringUsesWhatIsExported(t *testing.T) {
	t.Parallel()
	c := testenv.Shared(t)
	namespace, repo, damaged := c.Namespace(t), shopRepo(t), shopRepo(t)
	runInstall(t, c, namespace)
	p := startPod(t, c, namespace)
	// Some metrics come with their first failure. The damaged repository can list its refs, but not send its files.
	blob := damaged.Git("rev-parse", "HEAD:app/web.yaml")
	check(t, os.Remove(filepath.Join(damaged.Dir, ".git", "objects", blob[:2], blob[2:])))
	c.Apply(t, namespace, strings.Join([]string{
		applicationSet(repo, c.Namespace(t)), application("damaged", damaged.URL, namespace),
		application("absent", repo.URL+"-absent", namespace),
	}, "\n---\n"))
	scrape := func() ([]byte, error) { return fetch("GET", p.metrics+"/metrics", "", "") }
	awaitText(t, scrape, `stage="status"`, `stage="internal"`, `sync_status="Unknown"`, `sync_status="Synced"`,
		`condition="ComparisonError"`, `autosync_enabled="true"`, `resource_update_status="ApplicationSetUpToDate"`)
	all := queries(t)
	testenv.Eventually(t, func() error {
		text, err := scrape()
		faults, metrics := []error{err}, exported(string(text))
		for expression, text := range all {
			faults = append(faults, unknownNames(expression, text, metrics)...)
		}
		return errors.Join(faults...)
	})
}
