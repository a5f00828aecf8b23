package web

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
)

const (
	createNamespace = "CreateNamespace=true"
	lastApplied     = "kubectl.kubernetes.io/last-applied-configuration"
)

// An editor shows an Application as a form of its common fields, or whole as YAML.
type editor struct {
	App      *argo.Application
	Source   argo.Source
	Projects []string
	New      bool
	// YAML is set if that is how it is shown. Only that can show several sources.
	YAML string
}

// Cluster returns the destination's server or name.
func (e *editor) Cluster() string {
	return cmp.Or(e.App.Spec.Destination.Server, e.App.Spec.Destination.Name)
}

// CreatesNamespace reports whether a sync makes the destination namespace.
func (e *editor) CreatesNamespace() bool {
	return slices.Contains(e.App.Spec.Options(), createNamespace)
}

// written returns the part of an Application that people write.
func written(app *argo.Application) *argo.Application {
	annotations := maps.Clone(app.Meta.Annotations)
	delete(annotations, lastApplied)
	delete(annotations, argo.RefreshAnnotation)
	return &argo.Application{
		APIVersion: argo.Applications.APIVersion(), Kind: argo.Applications.Kind, Spec: app.Spec, Meta: argo.Meta{
			Name: app.Meta.Name, Namespace: app.Meta.Namespace, Labels: app.Meta.Labels, Annotations: annotations,
			Finalizers: app.Meta.Finalizers,
		},
	}
}

// editable returns what people write of an Application as YAML. For display, it leaves logins out of URLs.
func editable(app *argo.Application, display bool) string {
	data, _ := json.Marshal(written(app)) // it came from JSON
	o, _ := manifest.FromJSON(data)
	yaml, _ := o.YAML()
	text := string(yaml)
	if display {
		for _, from := range app.Spec.AllSources() {
			text = strings.ReplaceAll(text, from.RepoURL, source.RedactURL(from.RepoURL))
		}
	}
	return text
}

func parseApp(text string, old *argo.Application) (*argo.Application, error) {
	value, err := manifest.DecodeValue("the YAML", []byte(text))
	if err != nil {
		return nil, invalid("%s", err)
	}
	o, _ := value.(map[string]any)
	if manifest.Object(o).Kind() != argo.Applications.Kind {
		return nil, invalid("the YAML must be one object of the kind Application")
	}
	data, err := manifest.Object(o).JSON()
	if err != nil {
		return nil, invalid("%s", err)
	}
	app, err := argo.DecodeApplication(data)
	if err == nil {
		err = app.Stored.Fault
	}
	if err == nil {
		err = json.Unmarshal(app.Stored.Spec, new(argo.Spec), json.RejectUnknownMembers(true))
	}
	if err != nil {
		return nil, invalid("the Application is not valid: %s", err)
	}
	known := strangeFields(&old.Spec)
	for _, field := range strangeFields(&app.Spec) {
		if !slices.Contains(known, field) {
			return nil, invalid("%s is not a field that Plumb knows; check its spelling", field)
		}
	}
	return app, nil
}

// strangeFields names what a spec holds beyond the fields that Plumb knows. The cluster would drop a typo in silence.
func strangeFields(spec *argo.Spec) (fields []string) {
	add := func(prefix string, rest argo.Rest) {
		for _, name := range slices.Sorted(maps.Keys(rest)) {
			fields = append(fields, prefix+name)
		}
	}
	add("spec.", spec.Rest)
	add("spec.syncPolicy.", cmp.Or(spec.SyncPolicy, &argo.SyncPolicy{}).Rest)
	for _, source := range spec.AllSources() {
		add("source.", source.Rest)
		add("source.helm.", cmp.Or(source.Helm, &argo.Helm{}).Rest)
		add("source.kustomize.", cmp.Or(source.Kustomize, &argo.Kustomize{}).Rest)
		add("source.directory.", cmp.Or(source.Directory, &argo.Directory{}).Rest)
	}
	return fields
}

// fromFields returns an Application with the form's fields, and all else as it was.
func (x *request) fromFields(old *argo.Application) *argo.Application {
	app := written(old)
	spec := &app.Spec
	app.Meta.Name, spec.Project = cmp.Or(old.Meta.Name, x.Field("name")), x.Field("project")
	source := *cmp.Or(spec.Source, &argo.Source{})
	source.RepoURL, source.TargetRevision = x.Field("repo"), x.Field("revision")
	source.Path, source.Chart = x.Field("path"), x.Field("chart")
	spec.Source, spec.Destination = &source, argo.Destination{Name: x.Field("cluster"), Namespace: x.Field("namespace")}
	if to := &spec.Destination; strings.Contains(to.Name, "://") {
		to.Server, to.Name = to.Name, ""
	}
	policy := *cmp.Or(spec.SyncPolicy, &argo.SyncPolicy{})
	if x.On("automated") {
		automated := *cmp.Or(policy.Automated, &argo.Automated{})
		automated.Prune, automated.SelfHeal = x.On("prune"), x.On("selfHeal")
		if automated.Enabled != nil {
			automated.Enabled = new(true)
		}
		policy.Automated = &automated
	} else if old.Spec.AutoSync() != nil {
		policy.Automated = nil
	}
	if wanted := x.On("createNamespace"); wanted != slices.Contains(policy.SyncOptions, createNamespace) {
		policy.SyncOptions = slices.DeleteFunc(slices.Clone(policy.SyncOptions), func(option string) bool {
			return strings.HasPrefix(option, "CreateNamespace=")
		})
		if wanted {
			policy.SyncOptions = append(policy.SyncOptions, createNamespace)
		}
	}
	if spec.SyncPolicy = &policy; argo.Equal(policy, argo.SyncPolicy{}) {
		spec.SyncPolicy = nil
	}
	return app
}

// edit shows the editor for a new or an old Application. What was typed survives an error, and the turn to YAML.
func (x *request) edit(
	form sheet, old *argo.Application, save func(*argo.Application) (*argo.Application, error),
) (*page, error) {
	e := &editor{App: old, New: old.Meta.Name == "", Projects: x.projectNames(), YAML: x.r.Form.Get("yaml")}
	if x.r.Form.Has("repo") {
		e.App = x.fromFields(old)
	}
	e.Source = *cmp.Or(e.App.Spec.Source, &argo.Source{})
	if e.YAML == "" && (x.On("asYAML") || len(old.Spec.Sources) > 0) {
		e.YAML = editable(e.App, false)
	}
	form.Wide, form.Data = true, e
	if x.On("asYAML") {
		form.request, form.Seen = x, cmp.Or(x.Field("seen"), form.Seen)
		return &page{template: "edit", Title: form.Title, view: &form}, nil
	}
	return x.ask("edit", form, func() (_ string, err error) {
		app := e.App
		if e.YAML != "" {
			app, err = parseApp(e.YAML, old)
		}
		if err == nil {
			app, err = save(app)
		}
		if err != nil {
			return "", err
		}
		return appPlace(app).Path, nil
	})
}

func createApp(x *request) (*page, error) {
	blank := &argo.Application{Spec: argo.Spec{
		Project: "default", Destination: argo.Destination{Server: argo.InClusterServer},
		Source: &argo.Source{TargetRevision: "HEAD"},
	}}
	form := sheet{Title: "New application", Button: "Create", Done: "The application is created", Back: "applications"}
	return x.edit(form, blank, func(app *argo.Application) (*argo.Application, error) {
		return x.Caller.CreateApp(x.ctx, api.CreateApp{Application: *app, Validate: new(!x.On("unchecked"))})
	})
}

func editApp(s *subject) (*page, error) {
	if !s.May("update") {
		return nil, api.Errorf(api.PermissionDenied, "permission denied")
	}
	form := sheet{
		Title: "Edit " + s.App.Meta.Name, Button: "Save", Done: "The application is saved", Back: s.Home.Path,
		Seen:  digest(editable(s.App, false)),
		Stale: "Somebody has changed the application since this form was opened. Saving again replaces their change.",
	}
	return s.edit(form, s.App, func(app *argo.Application) (*argo.Application, error) {
		// kubectl needs its record to remove a field later.
		if record, kept := s.App.Meta.Annotations[lastApplied]; kept {
			annotations := map[string]string{lastApplied: record}
			maps.Copy(annotations, app.Meta.Annotations)
			app.Meta.Annotations = annotations
		}
		return s.Caller.UpdateApp(s.ctx, api.UpdateApp{AppRef: s.ref, Application: *app, Validate: new(!s.On("unchecked"))})
	})
}
