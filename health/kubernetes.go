package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/manifest"
)

func kubernetesRules() table {
	return table{
		"/Pod":                                 pod,
		"/Service":                             service,
		"/PersistentVolumeClaim":               claim,
		"apps/Deployment":                      deployment,
		"apps/StatefulSet":                     statefulSet,
		"apps/DaemonSet":                       daemonSet,
		"apps/ReplicaSet":                      replicaSet,
		"batch/Job":                            job,
		"batch/CronJob":                        cronJob,
		"networking.k8s.io,extensions/Ingress": loadBalancer,
		"autoscaling/HorizontalPodAutoscaler":  autoscaler,
		"apiregistration.k8s.io/APIService": first(
			when(Healthy, "Available=True"), when(Progressing, "Available=*"), waiting),
		// A budget that allows no disruption is doing its job.
		"policy/PodDisruptionBudget": first(
			when(Degraded, "DisruptionAllowed=False/SyncFailed"), when(Healthy, "DisruptionAllowed=*"),
			fieldIs(Healthy, "status.observedGeneration", "*"), waiting),
		"apiextensions.k8s.io/CustomResourceDefinition": anyGeneration(first(
			when(Progressing, "Terminating=True"), when(Degraded, "NamesAccepted=False", "NonStructuralSchema=True"),
			when(Healthy, "Established=True"), when(Progressing, "Established=False/Installing"),
			when(Degraded, "Established=False"), waiting)),
	}
}

var (
	healthy    = Result{Status: Healthy}
	unobserved = Result{Progressing, "Waiting for the controller to see the latest spec"}
)

// number returns an integer field, which is zero if absent.
func number(o manifest.Object, keys ...string) int64 {
	n, _ := o.Int(keys...)
	return n
}

// behind reports whether a workload's controller has yet to report on the latest spec.
func behind(o manifest.Object) bool {
	return number(o, "status", "observedGeneration") < number(o, "metadata", "generation")
}

func deployment(o manifest.Object) Result {
	status := o.Map("status")
	want, all := number(o, "spec", "replicas"), number(status, "replicas")
	updated, available := number(status, "updatedReplicas"), number(status, "availableReplicas")
	switch {
	case o.Bool("spec", "paused"):
		return Result{Suspended, "Deployment is paused"}
	case behind(o):
		return unobserved
	case condition(status, "Progressing")["reason"] == "ProgressDeadlineExceeded":
		return resultf(Degraded, "Deployment %q exceeded its progress deadline", o.Name())
	case updated < want:
		if failure := condition(status, "ReplicaFailure"); isTrue(failure) {
			return resultf(Progressing, "%d of %d replicas are updated: %s", updated, want, explain(failure))
		}
		return resultf(Progressing, "%d of %d replicas are updated", updated, want)
	case all > updated:
		return resultf(Progressing, "%d of %d replicas are old and have yet to stop", all-updated, all)
	case available < updated:
		return resultf(Progressing, "%d of %d updated replicas are available", available, updated)
	}
	return healthy
}

func statefulSet(o manifest.Object) Result {
	status, strategy := o.Map("status"), o.Map("spec", "updateStrategy")
	want, ready := number(o, "spec", "replicas"), number(status, "readyReplicas")
	updated := number(status, "updatedReplicas")
	switch {
	case number(status, "observedGeneration") == 0 || behind(o):
		return unobserved
	case ready < want:
		return resultf(Progressing, "%d of %d replicas are ready", ready, want)
	case strategy["type"] == "OnDelete":
	case strategy.Map("rollingUpdate") != nil:
		if due := want - number(strategy, "rollingUpdate", "partition"); updated < due {
			return resultf(Progressing, "%d of %d replicas are updated", updated, due)
		}
	case status.String("updateRevision") != status.String("currentRevision"):
		return resultf(Progressing, "%d of %d replicas are at revision %s", updated, want,
			status.String("updateRevision"))
	}
	return healthy
}

func daemonSet(o manifest.Object) Result {
	status := o.Map("status")
	want := number(status, "desiredNumberScheduled")
	updated, available := number(status, "updatedNumberScheduled"), number(status, "numberAvailable")
	switch {
	case behind(o):
		return unobserved
	case o.String("spec", "updateStrategy", "type") == "OnDelete":
	case updated < want:
		return resultf(Progressing, "%d of %d pods are updated", updated, want)
	case available < want:
		return resultf(Progressing, "%d of %d updated pods are available", available, want)
	}
	return healthy
}

func replicaSet(o manifest.Object) Result {
	want, available := number(o, "spec", "replicas"), number(o, "status", "availableReplicas")
	switch failure := condition(o.Map("status"), "ReplicaFailure"); {
	case behind(o):
		return unobserved
	case isTrue(failure):
		return Result{Degraded, explain(failure)}
	case available < want:
		return resultf(Progressing, "%d of %d replicas are available", available, want)
	}
	return healthy
}

func pod(o manifest.Object) Result {
	status := o.Map("status")
	containers := status.Maps("containerStatuses")
	// Any other Pod is likely a hook, which must not fail over an image pull that may yet succeed.
	serves := o.String("spec", "restartPolicy") == "Always"
	for _, c := range containers {
		reason := c.String("state", "waiting", "reason")
		if serves && (strings.HasPrefix(reason, "Err") || strings.HasSuffix(reason, "Error") ||
			strings.HasSuffix(reason, "BackOff")) {
			return Result{Degraded, cmp.Or(c.String("state", "waiting", "message"), reason)}
		}
	}
	message := status.String("message")
	switch status.String("phase") {
	case "Pending":
		return Result{Progressing, cmp.Or(message, whyPending(status))}
	case "Succeeded":
		return Result{Healthy, message}
	case "Failed":
		return Result{Degraded, cmp.Or(message, whyFailed(status))}
	case "Running":
		if !serves {
			return Result{Progressing, cmp.Or(message, "Waiting for the Pod to finish")}
		}
		if isTrue(condition(status, "Ready")) {
			return Result{Healthy, message}
		}
		for _, c := range containers {
			if c.Map("lastState", "terminated") != nil {
				return resultf(Degraded, "container %q has restarted, and the Pod is not ready", c.String("name"))
			}
		}
		return Result{Progressing, cmp.Or(message, "Waiting for the Pod to be ready")}
	}
	return Result{Unknown, message}
}

func allContainers(status manifest.Object) []manifest.Object {
	return append(status.Maps("initContainerStatuses"), status.Maps("containerStatuses")...)
}

func whyPending(status manifest.Object) string {
	if scheduled := condition(status, "PodScheduled"); scheduled["status"] == "False" {
		return explain(scheduled)
	}
	for _, c := range allContainers(status) {
		if waiting := c.Map("state", "waiting"); waiting.String("reason") != "" {
			return cmp.Or(waiting.String("message"), waiting.String("reason"))
		}
	}
	return "Waiting for the Pod to start"
}

func whyFailed(status manifest.Object) string {
	for _, c := range allContainers(status) {
		end := c.Map("state", "terminated")
		if code := number(end, "exitCode"); code != 0 || end["reason"] == "OOMKilled" {
			detail := cmp.Or(end.String("message"), end.String("reason"), "Error")
			return fmt.Sprintf("container %q failed with exit code %d: %s", c.String("name"), code, detail)
		}
	}
	return "The Pod failed"
}

func job(o manifest.Object) Result {
	status := o.Map("status")
	if c := condition(status, "Failed"); isTrue(c) {
		return Result{Degraded, explain(c)}
	}
	if c := condition(status, "Suspended"); isTrue(c) {
		return Result{Suspended, explain(c)}
	}
	if c := condition(status, "Complete"); isTrue(c) {
		return Result{Healthy, c.String("message")}
	}
	return resultf(Progressing, "Waiting for the Job to complete: %d active, %d succeeded, %d failed",
		number(status, "active"), number(status, "succeeded"), number(status, "failed"))
}

// cronJob is Healthy while suspended or not yet run, since nothing that a wave waits for would change that.
func cronJob(o manifest.Object) Result {
	// The API server writes times in UTC, so they compare as text.
	scheduled, succeeded := o.String("status", "lastScheduleTime"), o.String("status", "lastSuccessfulTime")
	switch {
	case o.Bool("spec", "suspend"):
		return Result{Healthy, "The CronJob is suspended"}
	case len(o.List("status", "active")) == 0 && succeeded != "" && succeeded < scheduled:
		return resultf(Degraded, "The run of %s did not succeed", scheduled)
	}
	return healthy
}

func service(o manifest.Object) Result {
	if o.String("spec", "type") == "LoadBalancer" {
		return loadBalancer(o)
	}
	return healthy
}

func loadBalancer(o manifest.Object) Result {
	if len(o.List("status", "loadBalancer", "ingress")) == 0 {
		return Result{Progressing, "Waiting for a load balancer's address"}
	}
	return healthy
}

func claim(o manifest.Object) Result {
	switch o.String("status", "phase") {
	case "Bound":
		return healthy
	case "Pending":
		return Result{Progressing, "Waiting for a volume"}
	case "Lost":
		return Result{Degraded, "The claim's volume is gone"}
	}
	return Result{Unknown, "The claim has no phase"}
}

var autoscalerFailures = []any{
	"FailedGetScale", "FailedUpdateScale", "FailedGetResourceMetric", "FailedGetObjectMetric", "FailedGetPodsMetric",
	"FailedGetExternalMetric", "FailedComputeMetricsReplicas", "InvalidSelector",
}

func autoscaler(o manifest.Object) Result {
	status := o.Map("status")
	// Version 1 has no field for conditions.
	if text := o.Annotation("autoscaling.alpha.kubernetes.io/conditions"); text != "" && status["conditions"] == nil {
		var err error
		if status, err = manifest.FromJSON([]byte(`{"conditions":` + text + `}`)); err != nil {
			return Result{Unknown, "The annotation autoscaling.alpha.kubernetes.io/conditions is not JSON"}
		}
	}
	for _, c := range status.Maps("conditions") {
		if slices.Contains(autoscalerFailures, any(c.String("reason"))) {
			return Result{Degraded, explain(c)}
		}
	}
	if isTrue(condition(status, "AbleToScale")) || isTrue(condition(status, "ScalingLimited")) {
		return healthy
	}
	return Result{Progressing, "Waiting for the autoscaler to read its target"}
}
