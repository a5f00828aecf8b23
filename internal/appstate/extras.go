package appstate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/settings"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
)

// A valuesRef names Helm values in the destination namespace.
type valuesRef struct {
	Kind     string `json:"kind"`
	Name     string `json:"name"`
	Key      string `json:"key"`
	Optional bool   `json:"optional"`
}

// ErrLeftOut lets a render go on without some values, when Extras.Values returns it.
var ErrLeftOut = errors.New("the values are left out")

// Extras are the inputs that an Application asks for with Plumb's own annotations.
type Extras struct {
	App *argo.Application
	// Client serves Helm's lookup. Without one, a chart finds nothing.
	Client *kube.Client
	// Reach returns why an object may not be read, or nil.
	Reach func(manifest.Key) error
	// Values returns a ConfigMap or Secret that holds values, or nil if there is none.
	Values func(context.Context, kube.Resource, manifest.Key) (manifest.Object, error)
}

func (sc *Scope) addExtras(ctx context.Context, in *Inputs) (err error) {
	values := func(ctx context.Context, resource kube.Resource, key manifest.Key) (manifest.Object, error) {
		in.reads = append(in.reads, key)
		sc.declare(in.reads)
		o, err := sc.View.Get(ctx, resource, key)
		if err == nil && sc.Writer != sc.View.Writer { // the cache knows nothing of an impersonated account's rights
			return rollout.Direct(sc.Writer.Client).Get(ctx, resource, key)
		}
		return o, err
	}
	in.Extra, err = Extras{App: sc.App, Client: sc.Writer.Client, Reach: sc.Reach, Values: values}.AddTo(ctx, &in.request)
	return err
}

// AddTo completes a request. The digest changes with what it adds, and is empty if that is nothing.
func (e Extras) AddTo(ctx context.Context, request *render.Request) (digest string, err error) {
	annotations := e.App.Meta.Annotations
	if annotations[argo.LookupAnnotation] == "true" && e.Client != nil {
		request.Lookup = e.lookup
	}
	patches, valuesFrom := annotations[argo.PatchesAnnotation], annotations[argo.ValuesFromAnnotation]
	if patches == "" && valuesFrom == "" {
		return "", nil
	}
	var refs []valuesRef
	if err := errors.Join(settings.DecodeYAML(argo.PatchesAnnotation, patches, &request.Patches),
		settings.DecodeYAML(argo.ValuesFromAnnotation, valuesFrom, &refs)); err != nil {
		return "", SpecError{err}
	}
	// The digest goes into the status, so a Secret's UID salts its values.
	versions := patches + valuesFrom
	for _, ref := range refs {
		version, err := e.addValues(ctx, request, ref)
		if err != nil {
			return "", fmt.Errorf("%s: %w", argo.ValuesFromAnnotation, err)
		}
		versions += " " + version
	}
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(versions))), nil
}

func (e Extras) addValues(ctx context.Context, request *render.Request, ref valuesRef) (version string, err error) {
	resource, known := map[string]kube.Resource{"ConfigMap": kube.ConfigMaps, "Secret": kube.Secrets}[ref.Kind]
	key := manifest.Key{Kind: ref.Kind, Namespace: e.App.Spec.Destination.Namespace, Name: ref.Name}
	if !known || key.Name == "" || key.Namespace == "" {
		return "", SpecError{errors.New("each entry needs a name, the kind ConfigMap or Secret, and a destination namespace")}
	}
	if err := e.Reach(key); err != nil {
		return "", SpecError{err}
	}
	o, err := e.Values(ctx, resource, key)
	field := cmp.Or(ref.Key, "values.yaml")
	text, found := o.Get("data", field).(string)
	switch {
	case errors.Is(err, ErrLeftOut):
		return "", nil
	case err != nil || !found && ref.Optional:
		return "", err
	case o == nil:
		return "", fmt.Errorf("there is no %s", key)
	case !found:
		return "", fmt.Errorf("%s has no key %s", key, field)
	}
	values := render.ExtraValues{Name: key.String(), YAML: text, Secret: ref.Kind == "Secret"}
	if version = text; values.Secret {
		plain, _ := base64.StdEncoding.DecodeString(text) // the server has encoded it
		version, values.YAML = o.String("metadata", "uid")+text, string(plain)
	}
	request.Values = append(request.Values, values)
	return version, nil
}

// lookup answers Helm's lookup function with what the Application may reach.
func (e Extras) lookup(ctx context.Context, apiVersion, kind, namespace, name string) (manifest.Object, error) {
	client := e.Client
	resource, err := client.Resource(ctx, schema.FromAPIVersionAndKind(apiVersion, kind))
	if err != nil {
		return nil, err
	}
	if !resource.Namespaced {
		namespace = ""
	} else if namespace == "" {
		return nil, fmt.Errorf("a lookup of %s needs a namespace", kind)
	}
	if err := e.Reach(manifest.Key{Group: resource.Group, Kind: kind, Namespace: namespace, Name: name}); err != nil {
		return nil, err
	}
	if name != "" {
		o, err := client.Get(ctx, resource, namespace, name)
		if apierrors.IsNotFound(err) {
			return nil, nil
		}
		return o, err
	}
	objects, err := client.List(ctx, kube.Selection{Resource: resource, Namespace: namespace})
	items := []any{}
	for _, o := range objects {
		if e.Reach(o.Key()) == nil {
			items = append(items, map[string]any(o))
		}
	}
	return manifest.Object{"apiVersion": apiVersion, "kind": kind + "List", "items": items}, err
}
