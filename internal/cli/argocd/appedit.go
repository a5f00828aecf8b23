package argocd

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/remote"
)

var upsertFlag = flag{"upsert", false, "replace one that exists and differs"}

var metaFields = []field[argo.Meta]{
	{"label,l", "a label, as NAME=VALUE", func(m *argo.Meta) any { return entries(&m.Labels) }},
	{"annotations", "an annotation, as NAME=VALUE", func(m *argo.Meta) any { return entries(&m.Annotations) }},
	{"set-finalizer", "have a deletion take the objects with it", func(m *argo.Meta) any {
		return toggle(func(on bool) {
			if on {
				upsert(&m.Finalizers, argo.ResourcesFinalizer, itself)
			}
		})
	}},
}

func editCommands() []command {
	return []command{
		{use: "create [APPNAME]", short: "Create an Application", run: createApps,
			example: "guestbook --repo https://git.example.com/apps.git --path guestbook --dest-name in-cluster " +
				"--dest-namespace guestbook\n-f guestbook.yaml --upsert",
			flags: slices.Concat(specFlags, flagsOf(metaFields), []flag{
				{"file,f", "", "a file or URL of Applications, or -"}, {"name", "", "the name"}, upsertFlag,
			})},
		{use: "set APPNAME", short: "Change an Application's spec", run: setApp,
			example: "guestbook --helm-set image.tag=1.4.2\nguestbook --sync-policy automated --self-heal",
			flags:   slices.Concat(specFlags, whichSource[:1])},
		{use: "unset APPNAME", short: "Remove overrides from an Application's spec", example: "guestbook -p image.tag",
			run: unsetApp, flags: slices.Concat(flagsOf(unsetFields), whichSource)},
		{use: "add-source APPNAME", short: "Give an Application another source", flags: specFlags, run: addSource,
			example: "guestbook --repo https://git.example.com/values.git --ref values"},
		{use: "remove-source APPNAME", short: "Remove one of an Application's sources", run: removeSource,
			example: "guestbook --source-position 2", flags: whichSource},
		{use: "edit APPNAME", short: "Change an Application's spec in $EDITOR", example: "guestbook",
			run: func(c *call) error {
				return c.changeSpec(nil)
			}},
		{use: "patch APPNAME", short: "Patch an Application", run: patchApp,
			example: `guestbook --type merge --patch '{"spec": {"source": {"targetRevision": "v2"}}}'`,
			flags:   []flag{{"patch", "", "the patch"}, {"type", oneOf{"json", "merge"}, "its type"}}},
		{use: "delete [APPNAME...]", short: "Delete Applications, and their objects", run: deleteApps,
			example: "guestbook\nguestbook --cascade=false\n-l preview=42 --yes --wait", flags: []flag{
				selector, yes, {"cascade", true, "delete the objects too"}, {"wait", false, "wait until it is gone"},
				{"propagation-policy,p", oneOf{"foreground", "background"}, "how the objects are deleted"},
			}},
		{use: "confirm-deletion APPNAME", short: "Let the deletions go ahead that wait for a confirmation",
			example: "guestbook", run: steer(http.MethodPost, "deletion/confirm", "updated successfully")},
		{use: "pause APPNAME", short: "Make automated sync rest", example: "guestbook --for 2h --reason 'incident 311'",
			flags: []flag{{"for", time.Duration(0), "for how long (default: until resumed)"}, {"reason", "", "why"}},
			run: func(c *call) error {
				request := api.Pause{AppRef: c.ref(c.args[0]), Reason: c.text("reason")}
				if length, _ := time.ParseDuration(c.text("for")); length != 0 { // pflag has checked it
					request.Until = time.Now().Add(length)
				}
				return c.done(c.send(http.MethodPost, appPath(request.AppRef, "pause"), nil, request, nil),
					"Application '%s' paused", request.Name)
			}},
		{use: "resume APPNAME", short: "End a pause", example: "guestbook",
			run: steer(http.MethodDelete, "pause", "resumed")},
	}
}

// steer returns a command that needs nothing but an Application's name.
func steer(method, route, done string) func(*call) error {
	return func(c *call) error {
		ref := c.ref(c.args[0])
		err := c.send(method, appPath(ref)+"/"+route, ref, either[any](method == http.MethodPost, ref, nil), nil)
		return c.done(err, "Application '%s' %s", ref.Name, done)
	}
}

// validate returns --validate, if it was given.
func (c *call) validate() *bool { return either(c.given("validate"), new(c.on("validate")), nil) }

func createApps(c *call) (err error) {
	apps, name := []*argo.Application{{}}, cmp.Or(c.arg(0), c.text("name"))
	if c.given("name") && name != c.text("name") {
		return misuse("--name is not the same as the argument")
	} else if c.text("file") != "" {
		if apps, err = readAll[argo.Application](c, c.text("file"), "Application"); err != nil {
			return err
		}
	}
	for _, app := range apps {
		namespace, name := splitName(name, app.Meta.Namespace)
		if c.arg(0) != "" && app.Meta.Name != "" && app.Meta.Name != name {
			return misuse("the file's Application is %s, not %s", app.Meta.Name, name)
		}
		app.Meta.Name, app.Meta.Namespace = cmp.Or(name, app.Meta.Name), cmp.Or(c.text("app-namespace"), namespace)
		if app.Meta.Name == "" {
			return misuse("the Application needs a name")
		}
		source := &src{}
		if len(app.Spec.Sources) > 0 {
			source = &app.Spec.Sources[0]
		} else if anyGiven(c, flagsOf(sourceFields)) {
			source = made(&app.Spec.Source)
		}
		if err := cmp.Or(c.setSpec(&app.Spec, source), apply(c, metaFields, &app.Meta)); err != nil {
			return err
		}
	}
	for _, app := range apps {
		old, missing := c.refreshed(refOf(app), "")
		var now argo.Application
		query := api.CreateApp{Upsert: c.on("upsert"), Validate: c.validate()}
		if err := c.send(http.MethodPost, "applications", query, app, &now); err != nil {
			return err
		}
		c.say("application '%s' %s", now.Meta.Name,
			outcome(missing, &old.Meta, &now.Meta, argo.Equal(old.Spec, now.Spec)))
	}
	return nil
}

// outcome says what a create has done, given the error of the read before it.
func outcome(missing error, old, now *argo.Meta, sameSpec bool) string {
	kept := func(m *argo.Meta) argo.Meta {
		return argo.Meta{Labels: m.Labels, Annotations: m.Annotations, Finalizers: m.Finalizers}
	}
	return either(missing != nil, "created", either(sameSpec && argo.Equal(kept(old), kept(now)), "unchanged",
		"updated"))
}

// source returns the source that the flags mean. It points into the spec.
func (c *call) source(spec *argo.Spec) (*src, error) {
	position := c.number("source-position")
	switch name := c.text("source-name"); {
	case len(spec.Sources) == 0 && position <= 1:
		return made(&spec.Source), nil
	case name != "" && position < 0:
		position = 1 + slices.IndexFunc(spec.Sources, func(s src) bool { return s.Name == name })
		if position == 0 {
			return nil, failed("Unknown source name '%s'", name)
		}
	case position < 0 && len(spec.Sources) == 1:
		position = 1
	}
	if position < 1 || position > len(spec.Sources) {
		return nil, failed("give --source-name, or a --source-position from 1 to %d", len(spec.AllSources()))
	}
	return &spec.Sources[position-1], nil
}

// changeSpec edits the spec of the first argument's Application: with change, or without it in an editor.
func (c *call) changeSpec(change func(*argo.Spec) error) error {
	app, err := c.app(c.args[0])
	if err != nil {
		return err
	}
	save := func(spec *argo.Spec) error {
		query := api.UpdateSpec{AppRef: refOf(app), Validate: c.validate()}
		return c.send(http.MethodPut, appPath(query.AppRef, "spec"), query, spec, nil)
	}
	if change == nil {
		return edit(c, &app.Spec, save)
	} else if err := change(&app.Spec); err != nil {
		return err
	}
	return save(&app.Spec)
}

func setApp(c *call) error {
	if !anyGiven(c, specFlags) {
		return misuse("give a flag that says what to set")
	}
	return c.changeSpec(func(spec *argo.Spec) (err error) {
		var source *src
		if anyGiven(c, flagsOf(sourceFields)) {
			if source, err = c.source(spec); err != nil {
				return err
			}
		}
		return c.setSpec(spec, source)
	})
}

func unsetApp(c *call) error {
	if !anyGiven(c, flagsOf(unsetFields)) {
		return misuse("give a flag that says what to unset")
	}
	return c.changeSpec(func(spec *argo.Spec) error {
		source, err := c.source(spec)
		if err != nil {
			return err
		}
		return applyToSource(c, unsetFields, source)
	})
}

func addSource(c *call) error {
	return c.done(c.changeSpec(func(spec *argo.Spec) error {
		spec.Sources, spec.Source = append(spec.AllSources(), src{}), nil
		return c.setSpec(spec, &spec.Sources[len(spec.Sources)-1])
	}), "Application '%s' updated successfully", c.args[0])
}

func removeSource(c *call) error {
	return c.deleting("the source", false, func() error {
		return c.done(c.changeSpec(func(spec *argo.Spec) error {
			if len(spec.Sources) < 2 {
				return errors.New("an Application cannot lose its only source")
			}
			source, err := c.source(spec)
			for i := range spec.Sources {
				if &spec.Sources[i] == source {
					spec.Sources = slices.Delete(spec.Sources, i, i+1)
					break
				}
			}
			return err
		}), "Application '%s' updated successfully", c.args[0])
	})
}

func patchApp(c *call) error {
	ref := c.ref(c.args[0])
	var app argo.Application
	request := api.PatchApp{AppRef: ref, Patch: c.text("patch"), PatchType: c.text("type")}
	if err := c.send(http.MethodPatch, appPath(ref), nil, request, &app); err != nil {
		return err
	}
	return c.encoded("yaml", app)
}

func deleteApps(c *call) error {
	if len(c.args) > 0 && c.text("selector") != "" {
		return misuse("give names or --selector, not both")
	}
	names, err := c.chosen(api.AppQuery{})
	if err == nil && len(names) == 0 {
		err = errors.New("no apps match selector " + c.text("selector"))
	}
	for i := 0; i < len(names) && err == nil; i++ {
		request := api.DeleteApp{AppRef: c.ref(names[i]), Cascade: new(c.on("cascade"))}
		if c.given("propagation-policy") {
			request.PropagationPolicy = c.text("propagation-policy")
		}
		what := "'" + names[i] + "'" + either(c.on("cascade"), " and all its resources", "")
		err = c.deleting(what, c.on("cascade") && c.interactive(), func() error {
			err := c.send(http.MethodDelete, appPath(request.AppRef), request, nil, nil)
			if err == nil && c.on("wait") {
				err = c.follow(request.AppRef, "", func(app *argo.Application) (bool, error) { return app == nil, nil })
			}
			return c.done(err, "application '%s' deleted", names[i])
		})
	}
	if remote.Is(err, api.PermissionDenied) {
		return errors.Join(err, errors.New("the Application does not exist, or you may not delete it"))
	}
	return err
}
