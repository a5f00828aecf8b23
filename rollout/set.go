package rollout

import (
	"context"
	"errors"
	"fmt"

	apischema "k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

// A Set is the objects that one source declares, placed in one cluster. It is not safe for concurrent use.
type Set struct {
	Items []*Item
	// Repeated lists the objects that were declared more than once. The last declaration counts.
	Repeated []manifest.Key

	placement Placement
	scaled    map[manifest.Key]bool
}

// A Placement says how manifests are fitted to their destination.
type Placement struct {
	// Namespace is given to namespaced objects that name none.
	Namespace string
	// Track, if set, marks an object as belonging to the set. It is called when name and namespace are final.
	Track func(manifest.Object)
	// Schemas, if set, saves Load the requests for what a CRD among the manifests leaves out of its objects' schema.
	Schemas schema.Source
}

// An Item is one declared object. It is held as JSON, and decoded while it is being worked on.
type Item struct {
	// Key has no name where the object is a hook with a generateName.
	Key manifest.Key
	Marks
	Packed manifest.Packed
	// Resource is how the cluster serves the object, or will once the set's CRD is there.
	Resource kube.Resource
	// Unserved says why the cluster cannot be asked about the object, if it cannot.
	Unserved error
	// Definition is the CRD of the object's kind, if that is in the same set.
	Definition *Item

	set     *Set
	kind    *schema.Type
	decoded manifest.Object
}

// Load places manifests in a cluster. A kind that the cluster does not serve is no error here: see Item.Unserved.
func Load(ctx context.Context, client *kube.Client, manifests []manifest.Packed, placement Placement) (*Set, error) {
	if _, err := client.API(ctx); err != nil {
		return nil, err
	}
	set := &Set{placement: placement, scaled: map[manifest.Key]bool{}}
	items, definitions := make([]*Item, len(manifests)), map[apischema.GroupKind]*Item{}
	for i, packed := range manifests {
		m, err := packed.Unpack()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", packed.Origin.File, err)
		}
		items[i] = &Item{Key: m.Object.Key(), Marks: MarksOf(m.Object), Packed: packed, set: set, decoded: m.Object}
		if IsCRD(items[i].Key) {
			definitions[DefinedKind(m.Object)] = items[i]
		}
	}
	places, schemas := map[apischema.GroupVersionKind]*Item{}, placement.Schemas
	if schemas == nil {
		schemas = schema.NewCatalog(client)
	}
	positions := make(map[manifest.Key]int, len(items))
	for _, item := range items {
		gvk := item.decoded.GVK()
		if places[gvk] == nil {
			places[gvk] = locate(ctx, client, schemas, gvk, definitions[gvk.GroupKind()])
		}
		item.place(places[gvk])
		if target, ok := diff.ScaleTarget(item.decoded); ok && !item.Hook {
			set.scaled[target] = true
		}
		if at, repeated := positions[item.Key]; repeated && item.Key.Name != "" {
			set.Items[at], set.Repeated = item, append(set.Repeated, item.Key)
		} else {
			positions[item.Key], set.Items = len(set.Items), append(set.Items, item)
		}
	}
	return set, nil
}

// locate returns what all items of one kind have in common.
func locate(
	ctx context.Context, client *kube.Client, schemas schema.Source, gvk apischema.GroupVersionKind, crd *Item,
) *Item {
	like := &Item{Definition: crd}
	if like.Resource, like.Unserved = client.Resource(ctx, gvk); like.Unserved != nil {
		like.Resource = kube.Resource{GroupVersionKind: gvk, Namespaced: true}
		if other, err := client.Resource(ctx, gvk.GroupKind().WithVersion("")); err == nil {
			like.Resource.Namespaced = other.Namespaced
		}
	}
	if crd != nil {
		if like.kind = schema.FromCRDIn(ctx, schemas, crd.decoded)[gvk]; like.kind == nil {
			like.Definition = nil // it defines other versions
		} else if like.Unserved != nil {
			like.Resource.Plural = crd.decoded.String("spec", "names", "plural")
			like.Resource.Namespaced = crd.decoded.String("spec", "scope") != "Cluster"
		}
	}
	return like
}

func (i *Item) place(like *Item) {
	i.Resource, i.Unserved, i.Definition, i.kind = like.Resource, like.Unserved, like.Definition, like.kind
	if !i.Resource.Namespaced {
		i.Key.Namespace = ""
	} else if i.Key.Namespace == "" {
		i.Key.Namespace = i.set.placement.Namespace
	}
	i.fit(i.decoded)
}

func (i *Item) fit(o manifest.Object) {
	if i.Key.Namespace == "" {
		o.Delete("metadata", "namespace")
	} else {
		o.Set(i.Key.Namespace, "metadata", "namespace")
	}
	if track := i.set.placement.Track; track != nil {
		track(o)
	}
}

// Manifest returns the object as it is sent: with its namespace and tracking marks. Callers must not change it.
func (i *Item) Manifest() manifest.Manifest {
	if i.decoded == nil {
		m, _ := i.Packed.Unpack() // Load has read these very bytes
		i.fit(m.Object)
		i.decoded = m.Object
	}
	return manifest.Manifest{Object: i.decoded, Origin: i.Packed.Origin}
}

// named returns a copy of an item that has only a generateName, under a name.
func (i *Item) named(suffix string) *Item {
	named := *i
	named.decoded = i.Manifest().Object.Clone()
	named.Key.Name = named.decoded.String("metadata", "generateName") + suffix
	named.decoded.Set(named.Key.Name, "metadata", "name")
	named.fit(named.decoded)
	return &named
}

// Target returns the item for comparing or writing, under the sync options of its set.
func (i *Item) Target(options Options) apply.Target {
	return apply.Target{Manifest: i.Manifest(), Options: i.ApplyOptions(options)}
}

// ApplyOptions returns the options of Target, without decoding the object.
func (i *Item) ApplyOptions(options Options) apply.Options {
	options = options.With(i.Options)
	return apply.Options{
		Type: i.kind, Scaled: i.set.scaled[i.Key], RespectIgnored: options.On("RespectIgnoreDifferences"),
		Replace: options.On("Replace"), Force: options.On("Force"), SkipValidation: options.Value("Validate") == "false",
		RemoveAdded: i.removeAdded,
	}
}

// Fault returns why the item cannot be written, whatever the cluster holds, or nil.
func (i *Item) Fault(options Options) error {
	var err error
	switch unknown := errors.Is(i.Unserved, kube.ErrUnknownKind); {
	case unknown && i.Definition == nil && !options.With(i.Options).On("SkipDryRunOnMissingResource"):
		err = i.Unserved
	case i.Key.Name == "" && !i.Hook:
		err = errors.New("has no name; only a hook may use generateName")
	case i.Resource.Namespaced && i.Key.Namespace == "" && i.Unserved == nil:
		err = errors.New("has no namespace; set metadata.namespace, or the destination's namespace")
	default:
		return nil
	}
	return i.Manifest().Fault(nil, err)
}

// Compact drops the decoded objects, which take ten times the memory of the rest.
func (s *Set) Compact() {
	for _, item := range s.Items {
		item.decoded = nil
	}
}

// IsCRD reports whether key is that of a CustomResourceDefinition.
func IsCRD(key manifest.Key) bool { return key.GroupKind() == kube.CRDs.GroupKind() }

// IsNamespace reports whether key is that of a Namespace.
func IsNamespace(key manifest.Key) bool { return key.GroupKind() == kube.Namespaces.GroupKind() }

// DefinedKind returns the kind that a CustomResourceDefinition defines.
func DefinedKind(crd manifest.Object) apischema.GroupKind {
	return apischema.GroupKind{Group: crd.String("spec", "group"), Kind: crd.String("spec", "names", "kind")}
}
