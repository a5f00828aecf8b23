package tool

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/api/pkg/util"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"

	"github.com/plumbcd/plumb/internal/argo"
)

// edit does what the Application's settings would do through "kustomize edit".
func (o *overlay) edit(k *kustomization, edits argo.Kustomize) error {
	if reflect.ValueOf(edits).IsZero() {
		return nil
	}
	k.changed = true
	k.NamePrefix = cmp.Or(edits.NamePrefix, k.NamePrefix)
	k.NameSuffix = cmp.Or(edits.NameSuffix, k.NameSuffix)
	k.Namespace = cmp.Or(edits.Namespace, k.Namespace)
	k.Patches = append(k.Patches, patchesOf(edits.Patches)...)
	for _, component := range edits.Components {
		if edits.IgnoreMissingComponents {
			if reply, _ := o.find(path.Join(k.dir, component)); reply.Missing {
				continue
			}
		}
		if !slices.Contains(k.Components, component) {
			k.Components = append(k.Components, component)
		}
	}
	labels := &k.CommonLabels //nolint:staticcheck // the field that "kustomize edit add label" sets
	if edits.LabelWithoutSelector && len(edits.CommonLabels) > 0 {
		i := slices.IndexFunc(k.Labels, func(l types.Label) bool {
			return !l.IncludeSelectors && l.IncludeTemplates == edits.LabelIncludeTemplates
		})
		if i < 0 {
			i, k.Labels = len(k.Labels), append(k.Labels, types.Label{IncludeTemplates: edits.LabelIncludeTemplates})
		}
		labels = &k.Labels[i].Pairs
	}
	return errors.Join(
		k.setImages(edits.Images),
		k.setReplicas(edits.Replicas),
		k.addPairs(labels, edits.CommonLabels, edits.ForceCommonLabels, "Labels"),
		k.addPairs(&k.CommonAnnotations, edits.CommonAnnotations, edits.ForceCommonAnnotations, "Annotations"),
	)
}

func (k *kustomization) setImages(images []string) error {
	if len(images) == 0 {
		return nil
	}
	written := map[string]types.Image{}
	for _, image := range slices.Backward(k.Images) {
		written[image.Name] = image
	}
	merged := maps.Clone(written)
	for _, text := range images {
		old, replacement, renames := strings.Cut(text, "=")
		if !renames {
			replacement = text
		}
		name, tag, digest := util.SplitImageName(replacement)
		if name == text {
			return fmt.Errorf("kustomize.images: %q must be NAME:TAG, NAME@DIGEST or OLD=NEW", text)
		}
		if !renames {
			old, name = name, ""
		}
		orKept := func(given, kept string) string {
			if given == "*" {
				return kept
			}
			return given
		}
		was := written[old]
		merged[old] = types.Image{
			Name: old, NewName: orKept(name, was.NewName),
			NewTag: orKept(tag, was.NewTag), Digest: orKept(digest, was.Digest),
		}
	}
	k.Images = slices.SortedFunc(maps.Values(merged), func(a, b types.Image) int { return cmp.Compare(a.Name, b.Name) })
	return nil
}

func (k *kustomization) setReplicas(replicas []argo.KustomizeReplica) error {
	for _, r := range replicas {
		count, err := strconv.ParseInt(strings.Trim(string(r.Count), `"`), 10, 32)
		if err != nil {
			return fmt.Errorf("kustomize.replicas: the count of %s must be a whole number", r.Name)
		}
		k.Replicas = slices.DeleteFunc(k.Replicas, func(old types.Replica) bool { return old.Name == r.Name })
		k.Replicas = append(k.Replicas, types.Replica{Name: r.Name, Count: count})
	}
	return nil
}

func (k *kustomization) addPairs(into *map[string]string, pairs map[string]string, force bool, what string) error {
	var faults []error
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		if _, taken := (*into)[key]; taken && !force {
			faults = append(faults, k.fault(nil, fmt.Errorf(
				"%s is set both here and in kustomize.common%s; set forceCommon%[2]s to override it", key, what)))
		}
		if *into == nil {
			*into = map[string]string{}
		}
		value := pairs[key]
		if len(value) >= 2 && value[0] == '"' && value[len(value)-1] == '"' {
			value = value[1 : len(value)-1]
		}
		(*into)[key] = value
	}
	return errors.Join(faults...)
}

func patchesOf(patches []argo.KustomizePatch) []types.Patch {
	converted := make([]types.Patch, len(patches))
	for i, p := range patches {
		converted[i] = types.Patch{Path: p.Path, Patch: p.Patch}
		if len(p.Options) > 0 {
			converted[i].Options = &types.PatchArgs{
				AllowNameChange: p.Options["allowNameChange"], AllowKindChange: p.Options["allowKindChange"],
			}
		}
		if t := p.Target; t != nil {
			converted[i].Target = &types.Selector{
				ResId: resid.ResId{
					Gvk: resid.Gvk{Group: t.Group, Version: t.Version, Kind: t.Kind}, Name: t.Name, Namespace: t.Namespace,
				},
				LabelSelector: t.LabelSelector, AnnotationSelector: t.AnnotationSelector,
			}
		}
	}
	return converted
}
