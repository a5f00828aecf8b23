package apply_test

import (
	"cmp"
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
	seeds     = flag.Int("seeds", 80, "how many seeds it runs; each is one object and ten cases")
)

const casesPerSeed = 10

// TestProperties follows objects through edits in git and in the cluster. A case is one such edit and a sync, and holds:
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
		cluster.Apply(t, "", fmt.Sprintf(`{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
			"metadata": {"name": "k%[1]ds.property.example"}, "spec": {"group": "property.example", "scope": "Namespaced",
			"names": {"kind": "K%[1]d", "plural": "k%[1]ds"}, "versions": [{"name": "v1", "served": true, "storage": true,
			"schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": %[2]s}}}}]}}`,
			i, text(generator{rand.New(rand.NewPCG(uint64(i), 0))}.definition(0))))
		w.starts = append(w.starts, fmt.Sprintf(`{apiVersion: property.example/v1, kind: K%d, spec: {}}`, i))
	}
	w.plain, w.mutated = cluster.Namespace(t), cluster.Namespace(t)
	cluster.Webhook(t, w.mutated, testenv.Webhook{Mutating: true, Admit: inject})

	var next, passed, failed atomic.Int64
	var workers sync.WaitGroup
	for range 4 {
		workers.Go(func() {
			client, requests := recorded(cluster.Config)
			for n := next.Add(1) - 1; n < int64(*seeds) && failed.Load() < 12; n = next.Add(1) - 1 {
				seed := int(n) + *firstSeed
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
		if !slices.ContainsFunc(pod.Maps(list), func(m manifest.Object) bool { return m["name"] == "proxy" || m["key"] == "proxy" }) {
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
	unsure       bool
	passed       int
}

func (s *story) run(t *testing.T, seed int) error {
	s.generator, s.applier, s.theirs = generator{rand.New(rand.NewPCG(uint64(seed), 1))}, patient(s.client, s.catalog), flat{}
	s.git = decode(t, strings.Replace(pick(s.generator, s.starts), "{", fmt.Sprintf("{metadata: {name: o%d}, ", seed), 1)).Object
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
		"", "", apply.Manager + " client-side", apply.Manager + " client-side", apply.Manager + " create", "helm create",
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
		for path, value := range now {
			if value != was[path] && !isPosition(path) {
				s.theirs[path] = value
			}
		}
		for path := range asked {
			if now[path] == "" { // the server has dropped the value, and keeps its owner
				s.theirs[path] = ""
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
	if s.live = result.Object; result.Action == apply.Recreated {
		clear(s.theirs)
	} else if s.before != nil && verdict.InSync() != maps.Equal(visible(flatten(s.before, s.kind)), visible(flatten(s.live, s.kind))) {
		return fmt.Errorf("the changes were %v, but the sync says %s and the object disagrees. %s", verdict.Changes, result.Action, verdict.Warning)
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
func visible(f flat) flat {
	delete(f, "/metadata/annotations")
	return f
}

// agrees checks that git's fields are as the server would store them, and that those which left git are gone.
func (s *story) agrees(o manifest.Object) error {
	live := flatten(o, s.kind)
	for _, path := range s.set.paths() {
		switch {
		case isPosition(path):
			for other := range s.set {
				if isPosition(other) && parentOf(other) == parentOf(path) && s.ideal[other] != "" && s.ideal[path] != "" &&
					(s.ideal[path] < s.ideal[other]) != (live[path] < live[other]) {
					return fmt.Errorf("%s and %s are in the wrong order", path, other)
				}
			}
		case s.set[path] == container && (s.ideal[path] == "" || live[path] == container):
		case live[path] != s.ideal[path] && (len(s.theirs) == 0 || live[path] != s.set[path] && !s.isDefault(o, path)):
			return fmt.Errorf("%s is %q, and should be %q", path, live[path], s.ideal[path])
		}
	}
	for _, path := range s.wasSet.paths() {
		if s.set[path] != "" || live[path] == "" || live[path] == s.ideal[path] || isPosition(path) || s.theirs.hasUnder(path) {
			continue
		}
		// What other managers have set may call for a default that git's object alone does not.
		if len(s.theirs) > 0 && !strings.Contains(path, "/serviceAccount") && s.isDefault(o, path) {
			continue
		}
		// Finalizers that came by an update of ours cannot be told from those that Argo CD's controller puts there.
		if strings.HasPrefix(path, "/metadata/finalizers") && slices.ContainsFunc(o.Maps("metadata", "managedFields"),
			func(e manifest.Object) bool {
				return e["manager"] == apply.Manager && e["operation"] == "Update" && e.Get("fieldsV1", "f:metadata", "f:finalizers") != nil
			}) {
			continue
		}
		// The server records no owner for an empty keyed list, so it stays. So may an empty map of annotations.
		if path != "/metadata/annotations" && !live.hasEmptyList(path) {
			return fmt.Errorf("%s has left git, and is still %s", path, live[path])
		}
	}
	return nil
}

// isDefault reports whether the server would put a value back if it were taken out.
func (s *story) isDefault(o manifest.Object, path string) bool {
	if flatten(o, s.kind)[path] == "" {
		return false
	}
	segments := strings.Split(path, "/")[1:]
	without := graft(map[string]any(o.Clone()), map[string]any(o), s.kind, segments, true)
	stored, err := s.client.Update(s.ctx, s.resource, without.(map[string]any), kube.WriteOptions{DryRun: true})
	return err == nil && flatten(stored, s.kind)[path] == flatten(o, s.kind)[path]
}

// keptTheirs checks that what others wrote is still there, unless git has a say in it or the server would not have it.
func (s *story) keptTheirs() error {
	live := flatten(s.live, s.kind)
	for _, path := range s.theirs.paths() {
		value := s.theirs[path]
		if live[path] == value && s.set[path] == "" {
			continue
		}
		delete(s.theirs, path)
		if live[path] == value || value == container || value == "" || s.gitDecides(path) {
			continue
		}
		restored := graft(map[string]any(s.live.Clone()), map[string]any(s.before), s.kind, strings.Split(path, "/")[1:], false)
		stored, err := s.client.Update(s.ctx, s.resource, restored.(map[string]any), kube.WriteOptions{DryRun: true})
		if err == nil && flatten(stored, s.kind)[path] == value {
			return fmt.Errorf("%s was %s by another manager, and is now %q", path, value, live[path])
		}
	}
	return nil
}

// gitDecides reports whether a path is git's, lies in a value that git sets whole, or in an item that has left git.
// Items that share a key with one of git's are replaced whole.
func (s *story) gitDecides(path string) bool {
	before := flatten(s.before, s.kind)
	// The server would keep a DaemonSet's rollingUpdate beside another type. It goes with its type all the same.
	strategy, _, selected := strings.Cut(path, "/rollingUpdate/")
	last, _ := manifest.FromJSON([]byte(cmp.Or(s.before.Annotation(lastApplied), "{}")))
	// A Service's node ports go with its type.
	if strings.HasSuffix(strings.ToLower(path), "nodeport") && s.ideal["/spec/type"] != before["/spec/type"] {
		return true
	}
	if s.set[path] != "" || flatten(last, s.kind)[path] == before[path] || selected && s.ideal[strategy+"/type"] != before[strategy+"/type"] {
		return true
	}
	for ; path != ""; path = parentOf(path) {
		item, _, isItem := strings.Cut(path[len(parentOf(path)):], "#")
		first, second := parentOf(path)+item+"#1]", parentOf(path)+item+"#2]"
		if s.set[path] != "" && (s.set[path] != container || s.ideal[path] == "") || isItem && (s.wasSet[first] != "" && s.set[path] == "" ||
			s.set[first] != "" && (s.set[second] != "" || before[second] != "")) {
			return true
		}
	}
	return false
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
