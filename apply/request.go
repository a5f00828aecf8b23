package apply

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// read returns the live object, or nil if there is none.
func (j *job) read(ctx context.Context) (manifest.Object, error) {
	r, err := j.resource(ctx)
	if err != nil {
		return nil, err
	}
	live, err := j.client.Get(ctx, r, j.prepared.Namespace(), j.prepared.Name())
	if apierrors.IsNotFound(err) {
		return nil, nil //nolint:nilnil // absence is an answer
	}
	return live, err
}

func (j *job) resource(ctx context.Context) (kube.Resource, error) {
	return j.client.Resource(ctx, j.prepared.GVK())
}

func (j *job) writeOptions(dryRun bool) kube.WriteOptions {
	opts := kube.WriteOptions{Manager: Manager, DryRun: dryRun, Validation: "Strict"}
	// A server that has yet to load a new CRD must refuse its new fields: dropping them would pass for a success.
	if j.SkipValidation && j.Type == nil {
		opts.Validation = "Ignore"
	}
	return opts
}

// create makes a new object, by apply where it can, since that records exactly which fields git set.
// If guarded, it fails with a conflict where the object exists after all.
func (j *job) create(ctx context.Context, o manifest.Object, guarded bool) (manifest.Object, error) {
	r, err := j.resource(ctx)
	if err != nil {
		return nil, err
	}
	var stored manifest.Object
	applicable := o.Name() != "" && r.Allows("patch") && diff.Applicable(o, j.kind)
	if applicable && guarded {
		// The server ignores a resourceVersion when it creates, and no stored object has this one.
		stored, err = j.client.Apply(ctx, r, withMetadata(o, "resourceVersion", "1"), j.writeOptions(j.DryRun))
	} else if applicable {
		stored, err = j.client.Apply(ctx, r, o, j.writeOptions(j.DryRun))
	}
	if !applicable || cannotApply(err) {
		stored, err = j.client.Create(ctx, r, diff.Recorded(o), j.writeOptions(j.DryRun))
	}
	return stored, j.sanitize(err, nil)
}

// send changes an existing object, by apply where that can express the plan, and otherwise by update.
func (j *job) send(ctx context.Context, in intent, dryRun bool) (manifest.Object, error) {
	r, err := j.resource(ctx)
	if err != nil {
		return nil, err
	}
	var stored manifest.Object
	update := in.update || in.plan.NeedsUpdate()
	if !update {
		o := withMetadata(in.desired, "uid", in.live.String("metadata", "uid"))
		if in.borrowed {
			o = withMetadata(o, "resourceVersion", in.live.String("metadata", "resourceVersion"))
		}
		stored, err = j.client.Apply(ctx, r, o, j.writeOptions(dryRun))
	}
	if update || cannotApply(err) {
		stored, err = j.update(ctx, r, in, dryRun)
	}
	return stored, j.sanitize(err, in.live)
}

// update sends the merged object, guarded by its resourceVersion. A role that was made for Argo CD may allow only
// patches, so where an update is forbidden, the same goes as a patch.
func (j *job) update(ctx context.Context, r kube.Resource, in intent, dryRun bool) (manifest.Object, error) {
	o := in.plan.Update(func(apiVersion string) bool { return j.serves(ctx, apiVersion) })
	stored, err := j.client.Update(ctx, r, o, j.writeOptions(dryRun))
	if !apierrors.IsForbidden(err) {
		return stored, err
	}
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value,omitzero"`
	}
	var patch []operation
	escape := strings.NewReplacer("~", "~0", "/", "~1").Replace
	for name := range in.live {
		if _, kept := o[name]; !kept {
			patch = append(patch, operation{"remove", "/" + escape(name), nil})
		}
	}
	for name, value := range o {
		if value != nil {
			patch = append(patch, operation{"add", "/" + escape(name), value})
		}
	}
	body, err := json.Marshal(patch, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil, err
	}
	return j.client.Patch(ctx, r, o.Namespace(), o.Name(), types.JSONPatchType, body, j.writeOptions(dryRun))
}

// cannotApply reports whether the server has no apply for a kind, or its merge broke on the object, as it does when
// managedFields names a version that has been removed. Such a failure, unlike a webhook's, comes without a reason.
func cannotApply(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && (status.ErrStatus.Code == http.StatusUnsupportedMediaType ||
		status.ErrStatus.Code == http.StatusInternalServerError && status.ErrStatus.Reason == "")
}

// serves asks whether the cluster still has the object's kind in some apiVersion. In doubt it has.
func (j *job) serves(ctx context.Context, apiVersion string) bool {
	r := kube.Resource{GroupVersionKind: manifest.Object{"apiVersion": apiVersion}.GVK()}
	path, err := r.Path("", "")
	if err != nil {
		return false
	}
	data, err := j.client.Do(ctx, kube.Request{Path: path})
	type resource struct {
		Kind string `json:"kind"`
	}
	var list struct {
		Resources []resource `json:"resources"`
	}
	if err != nil || json.Unmarshal(data, &list) != nil {
		return !apierrors.IsNotFound(err)
	}
	return slices.Contains(list.Resources, resource{j.prepared.Kind()})
}

func withMetadata(o manifest.Object, field, value string) manifest.Object {
	if value == "" {
		return o
	}
	o = maps.Clone(o)
	o["metadata"] = map[string]any(maps.Clone(o.Map("metadata")))
	o.Set(value, "metadata", field)
	return o
}
