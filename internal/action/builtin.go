package action

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/manifest"
)

// A builtIn either changes a copy of its object, or makes a new object from it.
type builtIn struct {
	Action
	disabled test
	change   change
	create   func(o manifest.Object, now time.Time) manifest.Object
}

type (
	test   func(manifest.Object) bool
	change func(manifest.Object, input) error
)

type input struct {
	params map[string]string
	now    string
}

var icons = map[string]string{
	"restart": "redo", "scale": "plus-circle", "pause": "pause-circle", "suspend": "pause-circle",
	"resume": "play-circle", "create-job": "plus", "terminate": "stop",
}

func describe(name string) Action {
	if icon := icons[name]; icon != "" {
		return Action{Name: name, IconClass: "fa fa-fw fa-" + icon}
	}
	return Action{Name: name}
}

func act(name string, disabled test, c change) builtIn {
	return builtIn{Action: describe(name), disabled: disabled, change: c}
}

func builtIns(kind schema.GroupKind) []builtIn {
	restart := act("restart", nil,
		stamp("spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt"))
	scale := act("scale", nil, setReplicas)
	scale.Params = []Param{{"replicas"}}
	suspended := flag("spec", "suspend")
	suspension := []builtIn{
		act("suspend", suspended, set(true, "spec", "suspend")),
		act("resume", not(suspended), set(false, "spec", "suspend")),
	}
	switch kind.Group + "/" + kind.Kind {
	case "apps/Deployment":
		paused := flag("spec", "paused")
		return []builtIn{restart, scale,
			act("pause", paused, set(true, "spec", "paused")), act("resume", not(paused), unset("spec", "paused"))}
	case "apps/StatefulSet":
		return []builtIn{restart, scale}
	case "apps/DaemonSet":
		return []builtIn{restart}
	case "batch/CronJob":
		return append(suspension, builtIn{Action: describe("create-job"), create: jobFrom})
	case "batch/Job":
		return []builtIn{
			act("suspend", either(jobEnded, suspended), set(true, "spec", "suspend")),
			act("resume", either(jobEnded, not(suspended)), set(false, "spec", "suspend")),
		}
	case "argoproj.io/Rollout":
		return rolloutActions()
	case "argoproj.io/AnalysisRun":
		ended := func(o manifest.Object) bool {
			return !slices.Contains([]string{"", "Pending", "Running"}, o.String("status", "phase"))
		}
		return []builtIn{act("terminate", either(ended, flag("spec", "terminate")), set(true, "spec", "terminate"))}
	case "notification.toolkit.fluxcd.io/Alert", "notification.toolkit.fluxcd.io/Provider":
		return suspension
	case "external-secrets.io/ExternalSecret":
		return []builtIn{act("refresh", neverRefreshes, stamp("metadata", "annotations", "force-sync"))}
	case "external-secrets.io/PushSecret":
		return []builtIn{act("push", neverRefreshes, stamp("metadata", "annotations", "force-sync"))}
	}
	if strings.HasSuffix(kind.Group, ".toolkit.fluxcd.io") {
		reconcile := stamp("metadata", "annotations", "reconcile.fluxcd.io/requestedAt")
		return append(suspension, act("reconcile", suspended, reconcile))
	}
	return nil
}

func flag(keys ...string) test { return func(o manifest.Object) bool { return o.Bool(keys...) } }
func not(t test) test          { return func(o manifest.Object) bool { return !t(o) } }
func either(a, b test) test    { return func(o manifest.Object) bool { return a(o) || b(o) } }

func set(value any, keys ...string) change {
	return func(o manifest.Object, _ input) error {
		o.Set(value, keys...)
		return nil
	}
}

func unset(keys ...string) change {
	return func(o manifest.Object, _ input) error {
		o.Delete(keys...)
		return nil
	}
}

func stamp(keys ...string) change {
	return func(o manifest.Object, in input) error { return set(in.now, keys...)(o, in) }
}

func setReplicas(o manifest.Object, in input) error {
	replicas, err := strconv.ParseUint(strings.TrimSpace(in.params["replicas"]), 10, 31)
	if err != nil {
		return fmt.Errorf("the parameter replicas must be a whole number from 0, not %q", in.params["replicas"])
	}
	o.Set(int64(replicas), "spec", "replicas")
	return nil
}

func jobEnded(o manifest.Object) bool {
	return slices.ContainsFunc(o.Maps("status", "conditions"), func(c manifest.Object) bool {
		return c["status"] == "True" && c["type"] != "Suspended"
	})
}

// jobFrom makes the Job that "kubectl create job --from" would. The name's ten digits fit after the longest CronJob's.
func jobFrom(cronJob manifest.Object, now time.Time) manifest.Object {
	job := manifest.Object{"apiVersion": "batch/v1", "kind": "Job", "spec": cronJob.Get("spec", "jobTemplate", "spec")}
	for _, field := range []string{"labels", "annotations"} {
		if value := cronJob.Get("spec", "jobTemplate", "metadata", field); value != nil {
			job.Set(value, "metadata", field)
		}
	}
	job.Set(fmt.Sprintf("%s-%d", cronJob.Name(), now.Unix()), "metadata", "name")
	job.Set(cronJob.Namespace(), "metadata", "namespace")
	job.Set("manual", "metadata", "annotations", "cronjob.kubernetes.io/instantiate")
	job.Set([]any{map[string]any{
		"apiVersion": cronJob.APIVersion(), "kind": cronJob.Kind(), "name": cronJob.Name(),
		"uid": cronJob.String("metadata", "uid"), "controller": true, "blockOwnerDeletion": true,
	}}, "metadata", "ownerReferences")
	return job
}

func neverRefreshes(o manifest.Object) bool {
	interval, err := time.ParseDuration(fmt.Sprint(o.Get("spec", "refreshInterval")))
	return err == nil && interval == 0 && o.String("spec", "refreshPolicy") != "OnChange"
}

func rolloutActions() []builtIn {
	aborted, paused := flag("status", "abort"), flag("spec", "paused")
	waiting := func(o manifest.Object) bool { return len(o.List("status", "pauseConditions")) > 0 }
	promoted := func(o manifest.Object) bool {
		return o.String("status", "currentPodHash") == o.String("status", "stableRS")
	}
	pastSteps := func(o manifest.Object) bool {
		step, _ := o.Int("status", "currentStepIndex")
		return step >= int64(len(o.List("spec", "strategy", "canary", "steps")))
	}
	return []builtIn{
		act("restart", nil, stamp("spec", "restartAt")),
		act("abort", either(promoted, aborted), set(true, "status", "abort")),
		act("retry", either(promoted, not(aborted)), unset("status", "abort")),
		act("promote-full", promoted, set(true, "status", "promoteFull")),
		act("pause", either(promoted, either(aborted, paused)), set(true, "spec", "paused")),
		act("resume", not(either(paused, waiting)), func(o manifest.Object, _ input) error {
			o.Delete("status", "pauseConditions")
			if paused(o) {
				o.Set(false, "spec", "paused")
			}
			return nil
		}),
		act("skip-current-step", pastSteps, func(o manifest.Object, _ input) error {
			if step, _ := o.Int("status", "currentStepIndex"); !pastSteps(o) {
				o.Delete("status", "pauseConditions")
				o.Set(step+1, "status", "currentStepIndex")
			}
			return nil
		}),
	}
}
