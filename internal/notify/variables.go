package notify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/notify/service"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
)

// A Commit is what repo.GetCommitMetadata gives.
type Commit = source.Metadata

// AppDetails is what repo.GetAppDetails gives. Of its pointers, the one that fits Type is set.
type AppDetails struct {
	Type      string
	Helm      *HelmDetails
	Kustomize *argo.Kustomize
	Directory *argo.Directory
}

// HelmDetails describes a chart as an Application uses it.
type HelmDetails struct {
	HelmAppSpec
	HelmParameterOverrides []argo.HelmParameter
}

// HelmAppSpec is what a chart's parameters are before the Application overrides any.
type HelmAppSpec struct {
	Name           string
	ValueFiles     []string
	Values         string
	Parameters     []argo.HelmParameter
	FileParameters []argo.HelmFileParameter
}

// GetParameterValueByName returns a parameter's value, or "".
func (h HelmDetails) GetParameterValueByName(name string) string {
	for _, p := range slices.Concat(h.HelmParameterOverrides, h.Parameters) {
		if p.Name == name {
			return p.Value
		}
	}
	return ""
}

// GetFileParameterPathByName returns a file parameter's path, or "".
func (h HelmDetails) GetFileParameterPathByName(name string) string {
	for _, p := range h.FileParameters {
		if p.Name == name {
			return p.Path
		}
	}
	return ""
}

var timeHelpers = map[string]any{
	"Now": time.Now, "Parse": func(text string) (time.Time, error) { return time.Parse(time.RFC3339, text) },

	"Nanosecond": time.Nanosecond, "Microsecond": time.Microsecond, "Millisecond": time.Millisecond,
	"Second": time.Second, "Minute": time.Minute, "Hour": time.Hour,

	"Layout": time.Layout, "ANSIC": time.ANSIC, "UnixDate": time.UnixDate, "RubyDate": time.RubyDate,
	"RFC822": time.RFC822, "RFC822Z": time.RFC822Z, "RFC850": time.RFC850, "RFC1123": time.RFC1123,
	"RFC1123Z": time.RFC1123Z, "RFC3339": time.RFC3339, "RFC3339Nano": time.RFC3339Nano, "Kitchen": time.Kitchen,
	"Stamp": time.Stamp, "StampMilli": time.StampMilli, "StampMicro": time.StampMicro, "StampNano": time.StampNano,
}

// variables returns what triggers and templates see. For a trigger, the receiver is empty.
func (n *Notifier) variables(
	ctx context.Context, c *config, app *argo.Application, to receiver,
) (map[string]any, error) {
	data, err := argo.EncodeUpdate(app, app)
	if err != nil {
		return nil, err
	}
	object, err := manifest.FromJSON(data)
	if err != nil {
		return nil, err
	}
	var projectObject manifest.Object
	if c.readsProject {
		if data, err = json.Marshal(n.project(app)); err == nil {
			projectObject, err = manifest.FromJSON(data)
		}
	}
	shared := map[string]string{"notificationType": to.service}
	maps.Copy(shared, c.context)
	return map[string]any{
		"app": map[string]any(object), "appProject": map[string]any(projectObject), "context": shared,
		"secrets": c.secrets, "serviceType": to.service, "recipient": to.recipient,
		"time": timeHelpers,
		"strings": map[string]any{"ReplaceAll": strings.ReplaceAll, "ToUpper": strings.ToUpper,
			"ToLower": strings.ToLower},
		"sync": map[string]any{"GetInfoItem": infoItem},
		"repo": map[string]any{
			"RepoURLToHTTPS":    func(repoURL string) string { return service.WebURL(repoURL).String() },
			"FullNameByRepoURL": service.FullName,
			"QueryEscape":       url.QueryEscape,
			"GetCommitMetadata": func(revision string) (Commit, error) { return n.commit(ctx, app, revision) },
			"GetAppDetails":     func() (AppDetails, error) { return detailsOf(app) },
		},
	}, err
}

// infoItem also looks in the status, since a finished operation is no longer at the top.
func infoItem(app map[string]any, name string) (string, error) {
	o := manifest.Object(app)
	for _, item := range append(o.Maps("operation", "info"),
		o.Maps("status", "operationState", "operation", "info")...) {
		if item["name"] == name {
			return item.String("value"), nil
		}
	}
	return "", fmt.Errorf("the operation has no info named %q", name)
}

// commit reads from the source that was synced to the revision, or else from the first.
func (n *Notifier) commit(ctx context.Context, app *argo.Application, revision string) (Commit, error) {
	sources := app.Spec.AllSources()
	if n.options.Commit == nil || len(sources) == 0 {
		return Commit{}, errors.New("there is no repository to ask")
	}
	i := slices.Index(app.Status.Sync.AllRevisions(), revision)
	if op := app.Status.OperationState; i < 0 && op != nil && op.SyncResult != nil {
		i = slices.Index(op.SyncResult.AllRevisions(), revision)
	}
	if i < 0 || i >= len(sources) {
		i = 0
	}
	return n.options.Commit(ctx, app, sources[i], revision)
}

// detailsOf describes the first source as the spec sets it.
func detailsOf(app *argo.Application) (AppDetails, error) {
	sources := app.Spec.AllSources()
	if len(sources) == 0 {
		return AppDetails{}, errors.New("the Application has no source")
	}
	first, details := sources[0], AppDetails{Type: app.Status.SourceType}
	if len(app.Status.SourceTypes) > 0 {
		details.Type = app.Status.SourceTypes[0]
	}
	switch details.Type {
	case "Kustomize":
		details.Kustomize = cmp.Or(first.Kustomize, &argo.Kustomize{})
	case "Directory":
		details.Directory = cmp.Or(first.Directory, &argo.Directory{})
	case "Helm":
		helm := cmp.Or(first.Helm, &argo.Helm{})
		details.Helm = &HelmDetails{HelmAppSpec{
			Name: first.Chart, ValueFiles: helm.ValueFiles, Values: helm.Values, FileParameters: helm.FileParameters,
		}, helm.Parameters}
	}
	return details, nil
}
