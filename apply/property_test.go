package apply_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/diff"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
	"github.com/plumbcd/plumb/schema"
)

var (
	firstSeed = flag.Int("seed", 0, "the first seed of the property test")
	seeds     = flag.Int("seeds", 150, "how many seeds it runs; each is one object and ten cases")
)

const casesPerSeed = 10

// regressions are the seeds that have found faults in a long run. Every run includes them.
var regressions = []int{5546, 5615, 6299, 6474, 6611, 6882, 7855, 8208, 9040}

const randomCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: k%[1]ds.property.example},
  spec: {group: property.example, scope: Namespaced, names: {kind: K%[1]d, plural: k%[1]ds}, versions: [
    {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: %[2]s}}}}]}}`

// TestProperties follows objects through edits in git and in the cluster. A case is an edit and a sync. It holds:
//
//   - after a sync the diff is empty, and a second sync writes nothing;
//   - the diff is empty only where git's fields already are as the server would store them;
//   - a field that has left git has left the object;
//   - the fields of other managers stay, unless the server would refuse them.
//
// What the server would store is learnt from a dry run that creates the same manifest under another name.
func TestProperties(t *testing.T) {
	t.Parallel()
	cluster := testenv.Start(t, testenv.Options{NoControllers: true})
	w := world{cluster: cluster, catalog: schema.NewCatalog(cluster.Client), starts: slices.Clone(starts)}
	for i := range 5 {
		spec := generator{rand.New(rand.NewPCG(uint64(i), 0))}.definition(0)
		cluster.Apply(t, "", fmt.Sprintf(randomCRD, i, text(spec)))
		w.starts = append(w.starts, fmt.Sprintf(`{apiVersion: property.example/v1, kind: K%d, spec: {}}`, i))
	}
	w.plain, w.mutated = cluster.Namespace(t), cluster.Namespace(t)
	cluster.Webhook(t, w.mutated, testenv.Webhook{Mutating: true, Admit: inject})

	all := slices.Clone(regressions)
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		if !slices.Contains(regressions, seed) {
			all = append(all, seed)
		}
	}
	var next, passed, failed atomic.Int64
	var workers sync.WaitGroup
	for range 4 {
		workers.Go(func() {
			client, requests := recorded(cluster.Config)
			for n := next.Add(1) - 1; n < int64(len(all)) && failed.Load() < 12; n = next.Add(1) - 1 {
				seed := all[n]
				s := story{world: w, ctx: t.Context(), client: client, requests: requests}
				if err := s.run(t, seed); err != nil {
					failed.Add(1)
					t.Errorf("-seed %d -seeds 1: %v\nwas in git: %s\nin git: %s\nbefore: %s\nafter: %s",
						seed, err, text(s.earlier), text(s.git), text(s.before), text(s.live))
				}
				passed.Add(int64(s.passed))
			}
		})
	}
	workers.Wait()
	t.Logf("%d cases passed and %d failed, from seed %d", passed.Load(), failed.Load(), *firstSeed)
}

// inject does what injectors and policy engines do.
func inject(o manifest.Object) error {
	o.Set("yes", "metadata", "labels", "injected")
	pod := o.Map("spec", "template", "spec")
	if pod == nil {
		return nil
	}
	for _, c := range pod.Maps("containers") {
		c["image"] = "mirror.example/" + strings.TrimPrefix(c.String("image"), "mirror.example/")
		for _, port := range c.Maps("ports") {
			delete(port, "hostPort")
		}
	}
	for list, item := range map[string]map[string]any{
		"containers":  {"name": "proxy", "image": "mirror.example/proxy:1"},
		"tolerations": {"key": "proxy", "operator": "Exists"},
	} {
		if !strings.Contains(text(pod[list]), `"proxy"`) {
			pod[list] = append([]any{item}, pod.List(list)...)
		}
	}
	return nil
}

type world struct {
	cluster        *testenv.Cluster
	catalog        *schema.Catalog
	starts         []string
	plain, mutated string // namespaces
}

// A story is the life of one object.
type story struct {
	world
	generator
	ctx      context.Context //nolint:containedctx // it lives for one seed
	client   *kube.Client
	requests *recorder
	applier  *apply.Applier
	resource kube.Resource
	kind     *schema.Type

	git, earlier manifest.Object
	live, before manifest.Object
	ideal        flat // git's object as the server would create it
	set, wasSet  flat // the paths that git sets, and did at the last sync
	theirs       flat // the values that others have written
	controllers  flat // the values that a controller, and no person, wrote last
	unsure       bool
	passed       int
}

func (s *story) run(t *testing.T, seed int) error {
	s.generator = generator{rand.New(rand.NewPCG(uint64(seed), 1))}
	s.applier, s.theirs, s.controllers = patient(s.client, s.catalog), flat{}, flat{}
	named := fmt.Sprintf("{metadata: {name: o%d}, ", seed)
	s.git = decode(t, strings.Replace(pick(s.generator, s.starts), "{", named, 1)).Object
	s.git.Set(pick(s.generator, []string{s.plain, s.plain, s.plain, s.mutated}), "metadata", "namespace")
	s.resource, s.kind = must(s.client.Resource(s.ctx, s.git.GVK())), must(s.catalog.Type(s.ctx, s.git.GVK()))
	if !s.commit(s.git) {
		return errors.New("the server refuses the start")
	}
	s.editGit()
	if err := s.adopt(); err != nil {
		return fmt.Errorf("writing the first version: %w", err)
	}
	for ; s.passed < casesPerSeed; s.passed++ {
		if meddled := s.passed > 0 && s.chance(35) && s.meddle(); s.passed > 0 && (!meddled || s.chance(50)) {
			s.editGit()
		}
		if err := s.sync(); err != nil {
			return fmt.Errorf("case %d: %w", s.passed+1, err)
		}
	}
	return s.client.Delete(s.ctx, s.resource, s.git.Namespace(), s.git.Name(), kube.DeleteOptions{})
}

// commit makes o what git has, if the server would create such an object.
func (s *story) commit(o manifest.Object) bool {
	probe := manifest.Object(withoutNulls(map[string]any(o)).(map[string]any))
	probe.Set("probe", "metadata", "name")
	ideal, err := s.client.Create(s.ctx, s.resource, probe, kube.WriteOptions{DryRun: true, Validation: "Strict"})
	if err != nil {
		return false
	}
	s.git, s.ideal, s.set = o, flatten(ideal, s.kind), flat{}
	for path, value := range flatten(o, s.kind) {
		s.set[strings.Replace(path, "/stringData", "/data", 1)] = value
	}
	return true
}

// editGit commits a valid edit, unless twenty draws give none.
func (s *story) editGit() {
	for range 20 {
		o := s.git.Clone()
		for range 1 + s.IntN(2) {
			s.edit(o, s.kind)
		}
		if text(o) != text(s.git) && len(schema.CheckWhole(manifest.Manifest{Object: o}, s.kind)) == 0 && s.commit(o) {
			return
		}
	}
}

// adopt has another tool write the object first, in most stories.
func (s *story) adopt() (err error) {
	o := manifest.Object(withoutNulls(map[string]any(s.git)).(map[string]any))
	how := pick(s.generator, []string{
		"", "", apply.Manager + " client-side", apply.Manager + " client-side", apply.Manager + " create",
		"helm create",
		"kubectl-client-side-apply client-side", "helm server-side",
	})
	manager, verb, _ := strings.Cut(how, " ")
	if verb == "client-side" {
		o.Set(string(must(o.JSON())), "metadata", "annotations", lastApplied)
	}
	if verb == "server-side" && diff.Applicable(o, s.kind) {
		s.live, _ = s.client.Apply(s.ctx, s.resource, o, kube.WriteOptions{Manager: manager})
	}
	if verb != "" && s.live == nil {
		s.live, err = s.client.Create(s.ctx, s.resource, o, kube.WriteOptions{Manager: manager})
	}
	return err
}

// meddle edits the live object as another manager.
func (s *story) meddle() bool {
	for range 5 {
		o := s.live.Clone()
		s.edit(o, s.kind)
		was, asked := flatten(s.live, s.kind), flatten(o, s.kind)
		if maps.Equal(was, asked) || o["stringData"] != nil {
			continue
		}
		manager := pick(s.generator, []string{"kubectl-edit", "operator"})
		stored, err := s.client.Update(s.ctx, s.resource, o, kube.WriteOptions{Manager: manager})
		if err != nil {
			continue
		}
		now := flatten(stored, s.kind)
		maps.DeleteFunc(s.theirs, func(path, value string) bool { return now[path] != value })
		// Beside a list item without its key, later servers record no write: git's field still seems to be git's.
		entries := stored.Maps("metadata", "managedFields")
		unrecorded := len(entries) > 0 &&
			!slices.ContainsFunc(entries, func(e manifest.Object) bool { return e["manager"] == manager })
		for path, value := range now {
			if unrecorded && s.wasSet[path] != "" {
				continue
			}
			// Whoever repeats an item's key becomes the owner of the first item too.
			twin := path
			if at := strings.LastIndex(path, "#1]"); at >= 0 {
				twin = path[:at] + "#2]"
			}
			if (value != was[path] || was[twin] != now[twin]) && !isPosition(path) {
				s.theirs[path] = value
				if delete(s.controllers, path); manager == "operator" {
					s.controllers[path] = value
				}
			}
		}
		// They have a say, too, where they removed a value or the server dropped one of theirs.
		for _, path := range append(asked.paths(), was.paths()...) {
			if now[path] == "" && !isPosition(path) {
				s.theirs[path] = ""
			}
		}
		// An edit inside a whole value takes it over even if the server then drops the edit. No trace of git's
		// ownership is left, so the value is theirs unless the next sync claims it.
		owners := func(o manifest.Object) string { return text(o.Get("metadata", "managedFields")) }
		for path, value := range was {
			if asked[path] != value && maps.Equal(was, now) && owners(stored) != owners(s.live) {
				s.theirs[path] = value
			}
		}
		// The server forgets every owner when someone writes a list item without its key.
		if s.live = stored; stored.Get("metadata", "managedFields") == nil && stored.Annotation(lastApplied) == "" {
			s.wasSet = nil
		}
		return true
	}
	return false
}

func (s *story) sync() error {
	s.before = s.live
	target := apply.Target{Manifest: manifest.Manifest{Object: s.git}}
	verdict := s.applier.Compare(s.ctx, target, s.live)
	// An object that was made by a plain create has no record of which fields were git's, and keeps the immutable ones.
	if strings.Contains(verdict.Warning, "git may once have set") {
		s.wasSet, s.unsure = nil, true
	}
	if verdict.InSync() {
		if err := s.agrees(s.live); err != nil {
			return fmt.Errorf("the diff is empty, but %w", err)
		}
	}
	if target.Force = len(verdict.Immutable) > 0; target.Force { // no controller would take the finalizers away
		s.live = must(s.client.Patch(s.ctx, s.resource, s.git.Namespace(), s.git.Name(), types.MergePatchType,
			[]byte(`{"metadata": {"finalizers": null}}`), kube.WriteOptions{}))
	}
	unchanged := text(s.git) + text(s.live)
	result, err := s.applier.Write(s.ctx, target, s.live)
	if err != nil {
		return fmt.Errorf("the sync failed: %w", err)
	}
	if text(s.git)+text(s.live) != unchanged {
		return errors.New("the caller's objects were changed")
	}
	s.live = result.Object
	stayed := maps.Equal(s.visible(s.before), s.visible(s.live))
	if result.Action == apply.Recreated {
		clear(s.theirs)
	} else if s.before != nil && verdict.InSync() != stayed {
		return fmt.Errorf("the changes were %v, but the sync says %s and the object disagrees. %s", verdict.Changes,
			result.Action, verdict.Warning)
	}
	if err := errors.Join(s.agrees(s.live), s.keptTheirs(), s.settled(target)); err != nil {
		return fmt.Errorf("after the changes %v: %w", verdict.Changes, err)
	}
	if s.earlier = s.git; s.live.Get("metadata", "managedFields") != nil || s.live.Annotation(lastApplied) != "" {
		s.wasSet = s.set
	}
	return nil
}

// visible leaves out the map that only the last-applied annotation may have kept in being.
func (s *story) visible(o manifest.Object) flat {
	if o == nil {
		return nil
	}
	f := flatten(o, s.kind)
	delete(f, "/metadata/annotations")
	return f
}

// settled checks that there is nothing left to do, for the Applier that wrote and for one that remembers nothing.
func (s *story) settled(target apply.Target) error {
	s.requests.take()
	if verdict := s.applier.Compare(s.ctx, target, s.live); !verdict.InSync() {
		return fmt.Errorf("there is still a diff: %v", verdict.Changes)
	}
	if sent := s.requests.take(); sent != "" {
		return fmt.Errorf("comparing again sent %s", sent)
	}
	fresh := patient(s.client, s.catalog)
	if verdict := fresh.Compare(s.ctx, target, s.live); !verdict.InSync() || verdict.Warning != "" && !s.unsure {
		return fmt.Errorf("after a restart there is a diff: %v %s", verdict.Changes, verdict.Warning)
	}
	s.requests.take()
	result, err := fresh.Write(s.ctx, target, s.live)
	if sent := s.requests.take(); err != nil || sent != "" || result.Action != apply.Unchanged {
		return fmt.Errorf("a second sync sent %q, and ended as %s: %w", sent, result.Action, err)
	}
	return nil
}
