package local

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/phrase"
	"github.com/plumbcd/plumb/internal/show"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/rollout"
	"github.com/plumbcd/plumb/schema"
)

// A checker holds objects to their schemas.
type checker struct {
	*Workspace
	source      schema.Source // may be nil
	skipUnknown bool
	defined     map[schema.GroupVersionKind]*schema.Type

	kinds     sync.Map // GroupVersionKind → func() (*schema.Type, error)
	values    sync.Map // an App and the number of a source → func() []helmValue
	mu        sync.Mutex
	unchecked map[string]map[string]int // why → kind → objects
}

var errNoSchemas = errors.New("there is no schema; give --schema FILE (see `plumb schema save`) or a kubeconfig")

// Check finds every fault in the Apps' objects. A kind that nothing defines is a fault too, unless skipUnknown is set.
func (w *Workspace) Check(ctx context.Context, apps []*App, skipUnknown bool) *show.Findings {
	c := &checker{
		Workspace: w, skipUnknown: skipUnknown,
		defined: map[schema.GroupVersionKind]*schema.Type{}, unchecked: map[string]map[string]int{},
	}
	if w.Schema != nil {
		c.source = w.Schema
	} else if w.Cluster != nil {
		c.source = w.Cluster.Schemas
	}
	c.readCRDs(ctx, apps)
	found, keys := make([][][]show.Finding, len(apps)), make([][]manifest.Key, len(apps))
	for i, app := range apps {
		found[i], keys[i] = make([][]show.Finding, len(app.Manifests)), make([]manifest.Key, len(app.Manifests))
	}
	eachObject(apps, func(app, i int) {
		if m, err := apps[app].Manifests[i].Unpack(); err == nil && apps[app].set == nil {
			found[app][i], keys[app][i] = c.object(ctx, apps[app], m), m.Object.Key()
		}
	})
	result := &show.Findings{}
	for i, app := range apps {
		result.Objects += len(app.Manifests)
		c.addProblems(result, app)
		result.Findings = append(append(result.Findings, slices.Concat(found[i]...)...), c.repeats(app, keys[i])...)
	}
	result.Findings = distinct(result.Findings)
	for _, why := range slices.Sorted(maps.Keys(c.unchecked)) {
		count := 0
		for _, n := range c.unchecked[why] {
			count += n
		}
		result.Unchecked = append(result.Unchecked, fmt.Sprintf("the fields of %s (%s): %s",
			phrase.Count(count, "object"), few(slices.Sorted(maps.Keys(c.unchecked[why]))), why))
	}
	c.kinds.Range(func(_, once any) bool {
		if _, err := once.(func() (*schema.Type, error))(); isFailure(err) {
			result.Errors = append(result.Errors, err.Error())
		}
		return true
	})
	slices.Sort(result.Errors)
	return result
}

func isFailure(err error) bool {
	return err != nil && !errors.Is(err, kube.ErrUnknownKind) && !errors.Is(err, schema.ErrNoSchema) &&
		!errors.Is(err, errNoSchemas)
}

func (c *checker) readCRDs(ctx context.Context, apps []*App) {
	var mu sync.Mutex
	order := map[schema.GroupVersionKind][2]int{}
	eachObject(apps, func(app, i int) {
		packed := apps[app].Manifests[i]
		if !bytes.Contains(packed.JSON, []byte(`"kind":"CustomResourceDefinition"`)) {
			return
		}
		m, _ := packed.Unpack() // Pack has written it
		if !rollout.IsCRD(m.Object.Key()) {
			return
		}
		for kind, t := range schema.FromCRDIn(ctx, c.source, m.Object) {
			mu.Lock()
			if last := order[kind]; slices.Compare([]int{app, i}, last[:]) >= 0 { // the last declaration counts
				c.defined[kind], order[kind] = t, [2]int{app, i}
			}
			mu.Unlock()
		}
	})
}

func (c *checker) typeOf(ctx context.Context, kind schema.GroupVersionKind) (*schema.Type, error) {
	once, known := c.kinds.Load(kind)
	if !known {
		once, _ = c.kinds.LoadOrStore(kind, sync.OnceValues(func() (*schema.Type, error) {
			if t := c.defined[kind]; t != nil {
				return t, nil
			} else if c.source == nil {
				return nil, errNoSchemas
			}
			return c.source.Type(ctx, kind)
		}))
	}
	return once.(func() (*schema.Type, error))()
}

func (c *checker) object(ctx context.Context, app *App, m manifest.Manifest) (findings []show.Finding) {
	add := func(severity show.Severity, rule string, fault *manifest.Error) {
		findings = append(findings, c.finding(app, m, severity, rule, fault))
	}
	t, err := c.typeOf(ctx, m.Object.GVK())
	if errors.Is(err, kube.ErrUnknownKind) && !c.mayBeUnknown(app, m.Object) {
		add(show.Error, "unknown-kind", m.Fault(nil, err))
		findings[0].Line = m.Line(manifest.Fields("kind"))
		findings[0].Excerpt = m.Excerpt(findings[0].Line, 1)
	} else if err != nil && !isFailure(err) {
		c.skip(m.Object.Kind(), err)
	}
	for _, fault := range schema.CheckWhole(m, t) {
		add(show.Error, "", fault)
	}
	for _, repeat := range m.DuplicateKeys() {
		problem := "is set twice; the last value counts"
		if repeat.Earlier > 0 {
			problem = fmt.Sprintf("is also set on line %d; the last value counts", repeat.Earlier)
		}
		fault := m.Fault(repeat.Path, errors.New(problem))
		fault.Line = repeat.Line
		add(show.Warning, "duplicate-key", fault)
	}
	if t != nil && !diff.Applicable(m.Object, t) {
		eachRepeatedItem(map[string]any(m.Object), t, nil, func(at manifest.Path) {
			add(show.Warning, "duplicate-key", m.Fault(at, errors.New("has the key of an earlier item; remove one of them")))
		})
	}
	slices.SortStableFunc(findings, func(a, b show.Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, cmp.Compare(a.Field, b.Field))
	})
	return findings
}

func (c *checker) mayBeUnknown(app *App, o manifest.Object) bool {
	options := rollout.Options(app.Spec.Options()).With(rollout.MarksOf(o).Options)
	return c.skipUnknown || options.On("SkipDryRunOnMissingResource") || isDefinition(o) ||
		o.GVK() == argo.Projects.GroupVersionKind
}

func (c *checker) skip(kind string, err error) {
	why := "no schema describes their kind"
	if errors.Is(err, errNoSchemas) {
		why = err.Error()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unchecked[why] == nil {
		c.unchecked[why] = map[string]int{}
	}
	c.unchecked[why][kind]++
}

func eachRepeatedItem(value any, t *schema.Type, at manifest.Path, visit func(manifest.Path)) {
	switch value := value.(type) {
	case map[string]any:
		for name, child := range value {
			eachRepeatedItem(child, t.Field(name), at.Field(name), visit)
		}
	case []any:
		seen, labels := map[string]bool{}, t.ItemLabels(value)
		for i, item := range value {
			key, complete := t.ItemKey(item)
			if complete && seen[key] {
				visit(at.Item(i, labels[i]))
			}
			seen[key] = true
			eachRepeatedItem(item, t.Item(), at.Item(i, labels[i]), visit)
		}
	}
}

func (c *checker) repeats(app *App, keys []manifest.Key) (findings []show.Finding) {
	first := make(map[manifest.Key]int, len(keys))
	for i, key := range keys {
		key.Namespace = cmp.Or(key.Namespace, app.Spec.Destination.Namespace)
		if earlier, repeated := first[key]; repeated && key.Name != "" {
			m, _ := app.Manifests[i].Unpack() // Pack has written it
			file, _ := c.locate(app, app.Manifests[earlier].Origin.File)
			fault := m.Fault(nil, errors.New("is also declared in "+file+"; the last counts"))
			findings = append(findings, c.finding(app, m, show.Warning, "duplicate-object", fault))
		}
		first[key] = i
	}
	return findings
}
