package web

import (
	"cmp"
	"fmt"
	"html/template"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/phrase"
	"github.com/plumbcd/plumb/internal/service"
	"github.com/plumbcd/plumb/internal/source"
)

func functions() template.FuncMap {
	return template.FuncMap{
		"age": age, "took": took, "count": phrase.Count, "short": shortRevision, "look": lookOf, "kindIcon": kindIcon,
		"webLink": webLink, "repo": repoName, "redacted": source.RedactURL, "cluster": clusterName, "id": digest,
		"appPlace": appPlace, "setPlace": setPlace, "node": nodeName, "headline": service.Headline,
		"changeLines": changeLines, "join": strings.Join, "firstLine": firstLine, "list": func(v ...any) []any { return v },
		"paused": paused, "scalar": func(v jsontext.Value) string { return strings.Trim(string(v), `"`) },
		"min": func(a, b int) int { return min(a, b) },
	}
}

// A look is how a state is drawn. Each has a shape of its own, so that colour is never the only sign.
type look struct{ Tone, Icon string }

func lookOf(state any) look {
	switch fmt.Sprint(state) {
	case "Healthy":
		return look{"good", "heart"}
	case "Synced", "Succeeded", "Successful":
		return look{"good", "check"}
	case "OutOfSync":
		return look{"warn", "differs"}
	case "Missing":
		return look{"warn", "missing"}
	case "warning", "Warning":
		return look{"warn", "alert"}
	case "Degraded", "Failed", "Error", "error":
		return look{"bad", "cross"}
	case "Progressing", "Running", "Terminating":
		return look{"busy", "spinner"}
	case "info":
		return look{"busy", "info"}
	case "Normal":
		return look{"idle", "info"}
	case "Suspended":
		return look{"idle", "pause"}
	case "Pending", "Waiting", notReached:
		return look{"idle", "clock"}
	default:
		return look{"idle", "question"}
	}
}

func kindIcon(kind string) string {
	switch kind {
	case "Pod":
		return "pod"
	case "Deployment", "StatefulSet", "DaemonSet", "Rollout":
		return "layers"
	case "ReplicaSet", "ControllerRevision":
		return "copies"
	case "Service", "Ingress", "EndpointSlice", "Endpoints", "Gateway", "HTTPRoute", "NetworkPolicy":
		return "network"
	case "ConfigMap":
		return "file"
	case "Secret", "ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding", "Certificate":
		return "key"
	case "Job", "CronJob":
		return "clock"
	case "PersistentVolumeClaim", "PersistentVolume", "StorageClass":
		return "disk"
	case "Application", "ApplicationSet":
		return "plumb"
	default:
		return "square"
	}
}

func age(t time.Time) string {
	const day = 24 * time.Hour
	switch d := time.Since(t); {
	case d < -time.Minute || d > 60*day:
		return t.UTC().Format("2 Jan 2006")
	case d < time.Minute:
		return "just now"
	case d < time.Hour:
		return fmt.Sprintf("%d min ago", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%d h ago", d/time.Hour)
	default:
		return fmt.Sprintf("%d days ago", d/day)
	}
}

// took says how long something lasted, between times that are stored to the second.
func took(start, end time.Time) string {
	if d := end.Sub(start); d >= time.Second {
		return d.Round(time.Second).String()
	}
	return "under 1s"
}

func shortRevision(revision string) string {
	if hash := strings.TrimPrefix(revision, "sha256:"); len(hash) >= 40 && strings.Trim(hash, "0123456789abcdef") == "" {
		return hash[:7]
	}
	return revision
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return line
}

// webLink returns an address that a user gave if it is http or https and holds no login, and otherwise "".
func webLink(address string) string {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
		return ""
	}
	return u.String()
}

// repoName shortens a repository's URL to its host and path.
func repoName(address string) string {
	address = source.RedactURL(address)
	if _, rest, found := strings.Cut(address, "://"); found {
		address = rest
	}
	return strings.TrimSuffix(strings.TrimSuffix(strings.TrimPrefix(address, "git@"), "/"), ".git")
}

// commitLink returns the page of a commit, on the hosts whose addresses are known.
func commitLink(repo, revision string) string {
	name := strings.Replace(repoName(repo), ":", "/", 1)
	host, _, _ := strings.Cut(name, "/")
	way := map[string]string{"github.com": "/commit/", "gitlab.com": "/-/commit/", "bitbucket.org": "/commits/"}[host]
	if way == "" || shortRevision(revision) == revision {
		return ""
	}
	return webLink("https://" + name + way + revision)
}

func clusterName(to argo.Destination) string {
	if to.Server == argo.InClusterServer {
		return argo.InClusterName
	}
	return cmp.Or(to.Name, strings.TrimPrefix(to.Server, "https://"))
}

// paused says why automated sync rests, if it does.
func paused(app *argo.Application) string {
	_, why := app.Pause(time.Now())
	return explain(why)
}

func appPlace(app *argo.Application) place {
	return placeOf("applications", app.Meta.Namespace, app.Meta.Name)
}

func setPlace(set *argo.ApplicationSet) place {
	return placeOf("applicationsets", set.Meta.Namespace, set.Meta.Name)
}

// nodeName returns what the parameter "node" calls an object, as in Argo CD.
func nodeName(o api.ObjectRef) string {
	return o.Group + "/" + o.Kind + "/" + o.Namespace + "/" + o.Name
}

func parseNode(name string) api.ObjectRef {
	parts := slices.Concat(strings.Split(name, "/"), make([]string, 3))
	return api.ObjectRef{Group: parts[0], Kind: parts[1], Namespace: parts[2], Name: parts[3]}
}

// A capped list holds the first items of one that may be too long for a page.
type capped[T any] struct {
	Items []T
	More  int
}

func first[T any](items []T, limit int) capped[T] {
	return capped[T]{items[:min(len(items), limit)], max(0, len(items)-limit)}
}

var yamlKey = regexp.MustCompile(`^[ -]*[\w./-]+:(?: |$)`)

// A codeLine is a line of YAML, split after its key.
type codeLine struct{ Key, Rest string }

func codeLines(text string) capped[codeLine] {
	var lines []codeLine
	for line := range strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n") {
		key := yamlKey.FindString(line)
		lines = append(lines, codeLine{key, line[len(key):]})
	}
	return first(lines, 5000)
}
