package generate

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/manifest"
)

// overlay lays a generator's template over the set's. The CRD demands some fields of both, so an empty value is unset.
func overlay(base, over map[string]any) map[string]any {
	merged := make(map[string]any, len(base))
	maps.Copy(merged, base)
	for key, value := range over {
		under, _ := base[key].(map[string]any)
		above, isMap := value.(map[string]any)
		list, isList := value.([]any)
		switch {
		case base[key] == nil:
			merged[key] = value
		case isMap && key != "valuesObject":
			merged[key] = overlay(under, above)
		case value != nil && !reflect.ValueOf(value).IsZero() && (!isList || len(list) > 0):
			merged[key] = value
		}
	}
	return merged
}

func (r *run) application(template manifest.Object, p params) (*argo.Application, error) {
	o, err := r.fill(template, p)
	if err != nil {
		return nil, err
	}
	project := o.String("spec", "project")
	if err := r.applyPatch(o, p); err != nil {
		return nil, fmt.Errorf("templatePatch: %w", err)
	}
	var read struct {
		Meta argo.Meta `json:"metadata"`
		Spec argo.Spec `json:"spec"`
	}
	if err := recode(o, &read); err != nil {
		return nil, err
	}
	read.Spec.Project = project
	return &argo.Application{
		APIVersion: argo.Applications.APIVersion(), Kind: argo.Applications.Kind, Spec: Normalize(read.Spec),
		Meta: argo.Meta{
			Name: read.Meta.Name, Namespace: r.set.Meta.Namespace,
			Labels: read.Meta.Labels, Annotations: read.Meta.Annotations, Finalizers: read.Meta.Finalizers,
		},
	}, nil
}

func (r *run) fill(template manifest.Object, p params) (o manifest.Object, err error) {
	if len(p) == 0 { // Argo CD takes such a template as it is, and gives it no finalizer
		return template.Clone(), nil
	}
	o, err = r.object(template, p)
	if err == nil && !r.set.Spec.SyncPolicy.PreserveResourcesOnDeletion && len(o.List("metadata", "finalizers")) == 0 {
		o.Set([]any{argo.ResourcesFinalizer}, "metadata", "finalizers")
	}
	return o, err
}

// recode turns a value into another type by way of JSON.
func recode(from, to any) error {
	data, err := json.Marshal(from, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err == nil {
		err = json.Unmarshal(data, to)
	}
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok && wrong.GoType != nil {
		want := map[reflect.Kind]string{
			reflect.String: "a string", reflect.Bool: "true or false", reflect.Slice: "a list",
			reflect.Map: "a map", reflect.Struct: "a map", reflect.Int: "a whole number",
			reflect.Int64: "a whole number",
		}[wrong.GoType.Kind()]
		return fmt.Errorf("%s must be %s", strings.Join(slices.Collect(wrong.JSONPointer.Tokens()), "."), want)
	}
	return err
}

// Normalize returns a spec without the parts that say nothing, as Argo CD writes it.
func Normalize(spec argo.Spec) argo.Spec {
	spec.Project, spec.SyncPolicy = spec.ProjectName(), unlessEmpty(spec.SyncPolicy)
	if p := spec.Source; p != nil && len(spec.Sources) == 0 {
		s := *p
		s.Helm, s.Kustomize, s.Directory = unlessEmpty(s.Helm), unlessEmpty(s.Kustomize), unlessEmpty(s.Directory)
		spec.Source = &s
	}
	return spec
}

func unlessEmpty[T any](part *T) *T {
	if data, _ := json.Marshal(part); string(data) == "{}" {
		return nil
	}
	return part
}

func (r *run) applyPatch(o manifest.Object, p params) error {
	text, err := r.text(r.set.Spec.TemplatePatch, p)
	if err != nil || text == "" {
		return err
	}
	value, err := manifest.DecodeValue("", []byte(text))
	patch, isMap := value.(map[string]any)
	if err == nil && !isMap && value != nil {
		err = fmt.Errorf("it gives %s, but must give a map", manifest.TypeName(value))
	}
	if err != nil {
		return err
	}
	// Finalizers are the one list of an Application that a strategic patch merges.
	finalizers := o.List("metadata", "finalizers")
	mergePatch(o, patch)
	if added, ok := manifest.Object(patch).Get("metadata", "finalizers").([]any); ok {
		finalizers = slices.DeleteFunc(finalizers, func(f any) bool {
			return slices.ContainsFunc(added, func(a any) bool { return reflect.DeepEqual(a, f) })
		})
		o.Set(slices.Concat(added, finalizers), "metadata", "finalizers")
	}
	return nil
}

func mergePatch(target, patch map[string]any) {
	if patch["$patch"] == "replace" {
		clear(target)
	}
	for key, value := range patch {
		inner, isMap := value.(map[string]any)
		switch {
		case key == "$patch":
		case value == nil || inner["$patch"] == "delete":
			delete(target, key)
		case isMap:
			under, ok := target[key].(map[string]any)
			if !ok {
				under = map[string]any{}
				target[key] = under
			}
			mergePatch(under, inner)
		default:
			target[key] = value
		}
	}
}
