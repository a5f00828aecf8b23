package argocd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	write "github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/customization"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

// localSource returns the Application's source with the folder of --local in place of its repository.
func (c *call) localSource(app *argo.Application) (input render.Input, err error) {
	if len(app.Spec.AllSources()) != 1 {
		return input, failed("--local is for an Application with one source")
	}
	folder, err := filepath.Abs(c.text("local"))
	if err != nil {
		return input, err
	}
	root := folder
	for dir := folder; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, ".git")); err == nil {
			root = dir
			break
		}
	}
	if root, err = filepath.Abs(cmp.Or(c.text("local-repo-root"), root)); err != nil {
		return input, err
	}
	path, err := filepath.Rel(root, folder)
	if err != nil || !filepath.IsLocal(path) {
		return input, misuse("--local is not within --local-repo-root")
	}
	input.Source = firstSource(&app.Spec)
	input.Source.Path, input.Source.Chart = filepath.ToSlash(path), ""
	input.Snapshot = source.Snapshot{Revision: app.Status.Sync.Revision, Tree: source.Folder(root)}
	return input, nil
}

// localManifests renders the folder of --local with the Application's options, and returns each object as JSON.
func (c *call) localManifests(app *argo.Application) ([]string, error) {
	input, err := c.localSource(app)
	if err != nil {
		return nil, err
	}
	to := app.Spec.Destination
	cluster, err := c.cluster(cmp.Or(to.Server, to.Name))
	if err != nil {
		c.note("charts see a default version of Kubernetes, since the cluster's is not known: %v", err)
	}
	sources, renderer := source.NewStore("", source.Options{}), render.New(render.Options{})
	defer sources.Close()
	defer renderer.Close()
	result, err := renderer.Render(c.ctx, render.Request{
		App: app.Meta.Name, Instance: app.InstanceName(app.Status.ControllerNamespace), Namespace: to.Namespace,
		Project: app.Spec.ProjectName(), Inputs: []render.Input{input}, KubeVersion: cluster.Info.ServerVersion,
		Fetch: func(ctx context.Context, ref source.Ref) (source.Snapshot, error) {
			return sources.Resolve(ctx, ref, time.Time{})
		},
		Download: func(ctx context.Context, url string) ([]byte, error) {
			return sources.ValueFile(ctx, url, time.Time{})
		},
	})
	if err != nil {
		return nil, err
	} else if len(result.Manifests) == 0 { // to the server, none would mean those of the source
		return nil, fmt.Errorf("%s holds no objects", c.text("local"))
	}
	for _, warning := range result.Warnings {
		c.note("%s", warning)
	}
	return mapped(result.Manifests, func(p manifest.Packed) string { return string(p.JSON) }), nil
}

// localDifferences compares the folder of --local with the cluster. Where an object is the same as in the source, the
// server's answer stands. The others are compared here, which cannot know the cluster's defaults and webhooks.
func (c *call) localDifferences(app *argo.Application, known []api.ResourceDiff) (differences []difference, _ error) {
	objects, err := c.desired(app)
	if err != nil {
		return nil, err
	}
	settings, err := get[api.Settings](c, "settings", nil)
	if err != nil {
		return nil, err
	}
	tracking, err := argo.TrackingOf(&argo.Installation{ConfigMaps: map[string]argo.Config{argo.SettingsConfigMap: {
		Data: map[string]string{
			"application.resourceTrackingMethod": settings.TrackingMethod, "installationID": settings.InstallationID,
			"application.instanceLabelKey": settings.AppLabelKey,
		},
	}}})
	left, scaled := map[manifest.Key]api.ResourceDiff{}, map[manifest.Key]bool{}
	for _, d := range known {
		left[d.Key()] = d
	}
	namespace := app.Spec.Destination.Namespace
	for _, o := range objects {
		if _, clusterScoped := left[manifest.Key{Group: o.Key().Group, Kind: o.Kind(), Name: o.Name()}]; clusterScoped {
			o.Delete("metadata", "namespace")
		} else if o.Namespace() == "" && namespace != "" {
			o.Set(namespace, "metadata", "namespace")
		}
		if target, ok := diff.ScaleTarget(o); ok {
			scaled[target] = true
		}
	}
	for _, o := range slices.DeleteFunc(objects, func(o manifest.Object) bool { return rollout.MarksOf(o).Hook }) {
		tracking.Mark(o, app.InstanceName(settings.ControllerNamespace), namespace)
		key, o := o.Key(), diff.Prepare(o, nil)
		d, live := left[key], objectOf(left[key].LiveState)
		switch delete(left, key); {
		case live == nil:
			differences = append(differences, difference{key, nil, diff.Redact(o)})
		case key.Group == "" && key.Kind == "Secret":
			c.note("%s is left out: the server does not tell a Secret's values", key)
		case !argo.Equal(o, objectOf(d.TargetState)):
			changed, fault := changeOf(app, o, live, scaled[key])
			differences, err = append(differences, changed...), errors.Join(err, fault)
		case d.Modified:
			differences = append(differences, serverDifference(d))
		}
	}
	for _, d := range known {
		if _, gone := left[d.Key()]; gone && objectOf(d.LiveState) != nil {
			differences = append(differences, difference{d.Key(), objectOf(d.NormalizedLiveState), nil})
		}
	}
	return differences, err
}

func changeOf(app *argo.Application, desired, live manifest.Object, scaled bool) ([]difference, error) {
	var (
		key     = live.Key()
		ignores appstate.Ignores
		options write.Options
	)
	_ = ignores.Update(&customization.Set{}, app.Spec.IgnoreDifferences) // the server reports a faulty rule
	ignores.Tune(app, &rollout.Item{Key: key}, &options)
	desired, _, err := diff.Spare(desired, live, diff.Sparing{Ignore: options.Ignore, Scaled: scaled})
	plan := diff.Compare(desired, live, diff.Options{SkipDoubtful: true})
	if len(plan.Changes) == 0 {
		return nil, err
	}
	after := plan.Preview(plan.Changes)
	after.Delete("metadata", "managedFields")
	live.Delete("metadata", "managedFields")
	return []difference{{key, live, after}}, err
}
