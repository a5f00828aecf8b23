package rollout

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// A Request is one sync. Every Step of a sync must be given the same one, but for Stale and Confirmed.
type Request struct {
	Items []*Item
	// Stale lists the live objects that belong to the set and that it no longer declares.
	Stale []Present
	// Namespace, if set, is written before anything else.
	Namespace *Item
	Options   Options

	Prune, DryRun, SkipHooks bool
	// Force recreates the objects that cannot be changed in place.
	Force bool
	// Confirmed lets the deletions go ahead that wait for a confirmation.
	Confirmed bool

	// Revision and Started complete the names of hooks that have a generateName.
	Revision string
	Started  time.Time
}

// A Present object is one that is in the cluster.
type Present struct {
	Resource kube.Resource
	Object   manifest.Object
	// Guard, if set, is why deleting the object needs a confirmation.
	Guard string
}

// A task is one object's part in a sync: item is set for a write, stale for a prune.
type task struct {
	position
	key    manifest.Key
	item   *Item
	stale  *Present
	result *Result
	// resumed is set where an earlier pass has announced the task.
	resumed bool
	// reason and fault are where a task that runs in parallel leaves what it waits for, and what went wrong.
	reason string
	fault  error
}

type position struct {
	stage Stage
	wave  int
}

func (p position) compare(other position) int {
	return cmp.Or(cmp.Compare(slices.Index(stageOrder, p.stage), slices.Index(stageOrder, other.stage)),
		cmp.Compare(p.wave, other.wave))
}

func (p position) String() string {
	if p.wave == math.MinInt || p.wave > math.MaxInt/2 {
		return "the " + string(p.stage) + " phase"
	}
	return fmt.Sprintf("wave %d of the %s phase", p.wave, p.stage)
}

func (t *task) isHook() bool { return t.item != nil && t.item.Hook }

func (t *task) resource() kube.Resource {
	if t.item != nil {
		return t.item.Resource
	}
	return t.stale.Resource
}

// tiers orders the kinds within a wave. The objects of a tier go in parallel, as none needs another to be there.
var tiers = map[string]int{
	"Namespace": 0,

	"NetworkPolicy": 1, "ResourceQuota": 1, "LimitRange": 1, "PodDisruptionBudget": 1, "ServiceAccount": 1,
	"StorageClass": 1, "PersistentVolume": 1, "CustomResourceDefinition": 1, "ClusterRole": 1, "Role": 1,
	"PriorityClass": 1, "RuntimeClass": 1, "IngressClass": 1,

	"Secret": 2, "ConfigMap": 2, "PersistentVolumeClaim": 2, "ClusterRoleBinding": 2, "RoleBinding": 2, "Service": 2,

	"DaemonSet": 3, "Pod": 3, "ReplicationController": 3, "ReplicaSet": 3, "Deployment": 3, "StatefulSet": 3,
	"HorizontalPodAutoscaler": 3, "Job": 3, "CronJob": 3, "Ingress": 3,

	// A webhook whose server is not up yet would refuse the rest of its wave.
	"APIService": 5, "MutatingWebhookConfiguration": 5, "ValidatingWebhookConfiguration": 5,
}

const otherKindsTier = 4

func (t *task) tier() int {
	if t.stale != nil {
		return -1
	}
	if tier, ok := tiers[t.key.Kind]; ok && t.item.Definition == nil {
		return tier
	}
	return otherKindsTier
}

// plan returns the tasks in order, and apart from them the prunes that the options rule out.
func (r *Request) plan() (tasks, spared []*task) {
	for _, item := range r.Items {
		if !item.Hook {
			tasks = append(tasks, &task{position: position{Sync, item.Wave}, key: item.Key, item: item})
		} else if !r.SkipHooks {
			tasks = append(tasks, r.hookTasks(item, PreSync, Sync, PostSync, SyncFail)...)
		}
	}
	pullForward(tasks)
	if r.Namespace != nil {
		tasks = append(tasks, &task{position: position{PreSync, math.MinInt}, key: r.Namespace.Key, item: r.Namespace})
	}
	prunes, spared := r.pruneTasks()
	return sorted(append(tasks, prunes...)), spared
}

func sorted(tasks []*task) []*task {
	slices.SortFunc(tasks, func(a, b *task) int {
		return cmp.Or(a.compare(b.position), cmp.Compare(a.tier(), b.tier()), a.key.Compare(b.key))
	})
	return tasks
}

func (r *Request) hookTasks(item *Item, stages ...Stage) (tasks []*task) {
	for _, stage := range stages {
		if !item.RunsAt(stage) {
			continue
		}
		hook := item
		if item.Key.Name == "" {
			// A chart's version or an artifact's digest holds characters that a name cannot.
			revision := strings.NewReplacer(":", "-", "+", "-", "_", "-").Replace(r.Revision[:min(7, len(r.Revision))])
			hook = item.named(strings.ToLower(fmt.Sprintf("%s-%s-%d", revision, stage, r.Started.Unix())))
		}
		tasks = append(tasks, &task{position: position{stage, item.Wave}, key: hook.Key, item: hook})
	}
	return tasks
}

// pullForward moves each Namespace and CRD to the first object that needs it.
func pullForward(tasks []*task) {
	first := map[manifest.Key]position{}
	need := func(key manifest.Key, at position) {
		if earlier, ok := first[key]; !ok || at.compare(earlier) < 0 {
			first[key] = at
		}
	}
	for _, t := range tasks {
		need(manifest.Key{Kind: kube.Namespaces.Kind, Name: t.key.Namespace}, t.position)
		if t.item.Definition != nil {
			need(t.item.Definition.Key, t.position)
		}
	}
	for _, t := range tasks {
		if at, needed := first[t.key]; needed && !t.isHook() && at.compare(t.position) < 0 {
			t.position = at
		}
	}
}

// pruneTasks mirrors the waves of what is pruned, so that an object goes before those it relies on.
func (r *Request) pruneTasks() (prunes, spared []*task) {
	var waves []int
	for i := range r.Stale {
		marks := MarksOf(r.Stale[i].Object)
		t := &task{position: position{Sync, marks.Wave}, key: r.Stale[i].Object.Key(), stale: &r.Stale[i]}
		switch {
		case marks.Hook:
		case !r.Prune || t.stale.Spared("Prune", r.Options) != "":
			spared = append(spared, t)
		default:
			prunes, waves = append(prunes, t), append(waves, marks.Wave)
		}
	}
	slices.Sort(waves)
	waves = slices.Compact(waves)
	for _, t := range prunes {
		rank, _ := slices.BinarySearch(waves, t.wave)
		t.wave = waves[len(waves)-1-rank]
		if r.Options.With(MarksOf(t.stale.Object).Options).On("PruneLast") {
			t.wave = math.MaxInt - rank
		}
	}
	return prunes, spared
}

// runs splits sorted tasks wherever same is false for two neighbours.
func runs(tasks []*task, same func(a, b *task) bool) (groups [][]*task) {
	start := 0
	for i := 1; i <= len(tasks); i++ {
		if i == len(tasks) || !same(tasks[start], tasks[i]) {
			groups, start = append(groups, tasks[start:i]), i
		}
	}
	return groups
}

func sameWave(a, b *task) bool { return a.position == b.position }

func sameTier(a, b *task) bool { return a.tier() == b.tier() }
