package argo

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/kube"
)

// Argo CD's resources.
var (
	Applications    = resource("Application", "applications")
	Projects        = resource("AppProject", "appprojects")
	ApplicationSets = resource("ApplicationSet", "applicationsets")
)

func resource(kind, plural string) kube.Resource {
	gvk := schema.GroupVersionKind{Group: "argoproj.io", Version: "v1alpha1", Kind: kind}
	return kube.Resource{GroupVersionKind: gvk, Plural: plural, Namespaced: true}
}

// Now returns the time as Kubernetes stores it: in UTC, to the second.
func Now() time.Time { return time.Now().UTC().Truncate(time.Second) }

// Equal reports whether two values would be stored as the same JSON.
func Equal[T any](a, b T) bool {
	x, errA := json.Marshal(a, json.Deterministic(true))
	y, errB := json.Marshal(b, json.Deterministic(true))
	return errA == nil && errB == nil && bytes.Equal(x, y)
}

// Stored keeps the parts of an Application that belong to its user exactly as the server sent them.
type Stored struct {
	Spec, Operation jsontext.Value
	// Fault says why they could not be read in full, if they could not.
	Fault error
}

type storedApplication[S any] struct {
	APIVersion string         `json:"apiVersion"`
	Kind       string         `json:"kind"`
	Meta       Meta           `json:"metadata"`
	Spec       jsontext.Value `json:"spec,omitzero"`
	Operation  jsontext.Value `json:"operation,omitzero"`
	Status     S              `json:"status,omitzero"`
}

// DecodeApplication reads an Application. A spec or operation of the wrong shape is no error here, so that the fault
// can be shown in the Application itself: see Stored.Fault.
func DecodeApplication(data []byte) (*Application, error) {
	var stored storedApplication[jsontext.Value]
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, err
	}
	delete(stored.Meta.Rest, "managedFields") // large, and the server keeps them when a write omits them
	app := &Application{APIVersion: stored.APIVersion, Kind: stored.Kind, Meta: stored.Meta}
	app.Stored = Stored{Spec: stored.Spec, Operation: stored.Operation, Fault: errors.Join(
		decodePart("spec", stored.Spec, &app.Spec), decodePart("operation", stored.Operation, &app.Operation))}
	_ = decodePart("status", stored.Status, &app.Status) // what cannot be read of it is computed again
	return app, nil
}

// DecodeAll is json.Unmarshal that goes on past a member of the wrong type, and returns the first fault. Otherwise a
// faulty spec would seem to name no project, and so to belong to "default".
func DecodeAll(data []byte, into any) error {
	err := json.Unmarshal(data, into)
	if err != nil {
		_ = json.Unmarshal(data, into, jsonv1.ReportErrorsWithLegacySemantics(true)) // its error has another form
	}
	return err
}

func decodePart(name string, data jsontext.Value, into any) error {
	if len(data) == 0 {
		return nil
	}
	err := DecodeAll(data, into)
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok {
		return fmt.Errorf("%s%s has the wrong type; it must be %s", name, wrong.JSONPointer, wrong.GoType)
	}
	return err
}

// EncodeUpdate returns the body of an update from old to changed. The spec, and an operation that changed still
// shares with old, go back exactly as they were stored.
func EncodeUpdate(old, changed *Application) ([]byte, error) {
	update := storedApplication[Status]{
		APIVersion: old.APIVersion, Kind: old.Kind, Meta: changed.Meta, Spec: old.Stored.Spec, Status: changed.Status,
	}
	switch changed.Operation {
	case nil:
	case old.Operation:
		update.Operation = old.Stored.Operation
	default:
		var err error
		if update.Operation, err = json.Marshal(changed.Operation); err != nil {
			return nil, err
		}
	}
	return json.Marshal(update, jsontext.AllowInvalidUTF8(true))
}
