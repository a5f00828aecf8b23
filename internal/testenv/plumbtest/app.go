package plumbtest

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/manifest"
)

// An App is an Application whose destination is a new namespace of the same name.
type App struct {
	*Installation
	Name string
}

// NewApp creates an Application for the folder "app" of the repository, with YAML merged over it.
func (in *Installation) NewApp(overrides string) *App {
	in.t.Helper()
	a := &App{in, in.Namespace(in.t)}
	plain := fmt.Appendf(nil, `{"apiVersion":"argoproj.io/v1alpha1","kind":"Application","metadata":{"name":%q},"spec":{
		"project":"default","destination":{"server":%q,"namespace":%[1]q},
		"source":{"repoURL":%[3]q,"targetRevision":"main","path":"app"}}}`, a.Name, argo.InClusterServer, in.Repo.URL)
	merged, err := jsonpatch.MergePatch(plain, a.json(cmp.Or(overrides, "{}")))
	if err != nil {
		in.t.Fatal(err)
	}
	in.Apply(in.t, in.Control, string(merged))
	return a
}

func (a *App) json(yaml string) []byte {
	a.t.Helper()
	value, err := manifest.DecodeValue("the test's YAML", []byte(strings.ReplaceAll(yaml, "$NS", a.Name)))
	object, _ := value.(map[string]any)
	data, _ := manifest.Object(object).JSON()
	if err != nil {
		a.t.Fatal(err)
	}
	return data
}

// Edit merges YAML into the Application.
func (a *App) Edit(yaml string) {
	a.t.Helper()
	a.Patch(a.t, "argoproj.io/v1alpha1", "Application", a.Control, a.Name, "test", string(a.json(yaml)))
}

// Read returns the Application, or nil if it is gone.
func (a *App) Read() *argo.Application {
	a.t.Helper()
	o := a.Get(a.t, "argoproj.io/v1alpha1", "Application", a.Control, a.Name)
	if o == nil {
		return nil
	}
	data, _ := o.JSON()
	app, err := argo.DecodeApplication(data)
	if err != nil {
		a.t.Fatal(err)
	}
	return app
}

// Await returns the Application once check finds no fault with it.
func (a *App) Await(check func(*argo.Application) error) (app *argo.Application) {
	a.t.Helper()
	testenv.Eventually(a.t, func() error {
		if app = a.Read(); app == nil {
			return errors.New("the Application is gone")
		}
		return check(app)
	})
	return app
}

// Expect waits until the Application's summary holds each of the words. See Summary.
func (a *App) Expect(words ...string) *argo.Application {
	a.t.Helper()
	return a.Await(func(app *argo.Application) error {
		for _, word := range words {
			if summary := Summary(app); !strings.Contains(summary, word) {
				return fmt.Errorf("no %q in: %s", word, summary)
			}
		}
		return nil
	})
}

// Summary is "sync=… health=… revision=… phase=… message=…", and then each condition as "Type=message".
func Summary(app *argo.Application) string {
	status, state := app.Status, cmp.Or(app.Status.OperationState, &argo.OperationState{})
	summary := fmt.Sprintf("sync=%s health=%s revision=%s phase=%s message=%s", status.Sync.Status, status.Health.Status,
		status.Sync.Revision, state.Phase, state.Message)
	for _, c := range status.Conditions {
		summary += "\n" + c.Type + "=" + c.Message
	}
	return summary
}

// Refresh asks for a refresh, and waits for its end.
func (a *App) Refresh() *argo.Application {
	a.t.Helper()
	a.Edit("metadata: {annotations: {" + argo.RefreshAnnotation + ": normal}}")
	return a.Await(func(app *argo.Application) error {
		if _, asked := app.Meta.Annotations[argo.RefreshAnnotation]; asked {
			return errors.New("the refresh has not ended")
		}
		return nil
	})
}

// StartSync writes an operation, given the YAML of operation.sync.
func (a *App) StartSync(sync string) {
	a.t.Helper()
	a.Edit("{operation: {initiatedBy: {username: test}, sync: " + sync + "}}")
}

// Sync is StartSync, and waits for the operation's end.
func (a *App) Sync(sync string) *argo.Application {
	a.t.Helper()
	a.StartSync(sync)
	return a.Await(func(app *argo.Application) error {
		if app.Operation != nil {
			return errors.New("the operation has not ended: " + Summary(app))
		}
		return nil
	})
}

// Live returns an object of the destination namespace, or nil.
func (a *App) Live(apiVersion, kind, name string) manifest.Object {
	a.t.Helper()
	return a.Get(a.t, apiVersion, kind, a.Name, name)
}

// Remove asks for the Application's deletion.
func (a *App) Remove() { a.Delete(a.t, "argoproj.io/v1alpha1", "Application", a.Control, a.Name) }
