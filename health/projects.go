package health

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/plumbcd/plumb/manifest"
)

// projectRules are for widely used projects. Kinds are named one by one where a group also has kinds that never get a
// status, because waiting for one would block a wave for ever.
func projectRules() table {
	isReady, paused := ready("Ready"), fieldIs(Suspended, "spec.paused", "true")
	// Flux retries with Reconciling=True beside Ready=False.
	flux := first(fieldIs(Suspended, "spec.suspend", "true"), when(Degraded, "Stalled=True"),
		when(Progressing, "Ready=False/Progressing"), when(Degraded, "Ready=False"),
		when(Progressing, "Reconciling=True"), isReady)
	fluxWithDependencies := first(fieldIs(Suspended, "spec.suspend", "true"),
		when(Progressing, "Ready=False/DependencyNotReady"), flux)
	clusterAPI := first(paused, fieldIs(Suspended, "@cluster.x-k8s.io/paused", "*"),
		fieldIs(Degraded, "status.failureMessage", "*"), fieldIs(Degraded, "status.phase", "Failed"))
	analysis := first(fieldIs(Unknown, "status.phase", "Inconclusive"),
		phases("status.phase", "Successful", "Failed|Error"))
	return table{
		// An Application's conditions are faults of its own, and a parent waits for it only if a script says so.
		"argoproj.io/Application": none,
		"argoproj.io/ApplicationSet": first(when(Degraded, "ErrorOccurred=True", "ResourcesUpToDate=False"),
			when(Progressing, "RolloutProgressing=True"), when(Healthy, "ResourcesUpToDate=True"), waiting),
		"argoproj.io/Rollout":                rollout,
		"argoproj.io/AnalysisRun,Experiment": analysis,
		"argoproj.io/Workflow":               phases("status.phase", "Succeeded", "Failed|Error"),
		"argoproj.io/CronWorkflow": first(
			when(Degraded, "SpecError=True", "SubmissionError=True"), always(Healthy)),

		"gateway.networking.k8s.io/GatewayClass":               ready("Accepted"),
		"gateway.networking.k8s.io/Gateway":                    gateway,
		"gateway.networking.k8s.io/HTTPRoute,GRPCRoute":        first(attached("parents"), waiting),
		"gateway.networking.k8s.io/TLSRoute,TCPRoute,UDPRoute": attached("parents"),
		"gateway.networking.k8s.io/BackendTLSPolicy":           first(attached("ancestors"), waiting),

		"cert-manager.io,certmanager.k8s.io/Certificate": first(
			when(Progressing, "Issuing=True"), when(Degraded, "Issuing=False/Failed"),
			// These are set just before Issuing is.
			when(Progressing, "Ready=False/DoesNotExist|RequestChanged|InProgress|Pending"), isReady),
		"cert-manager.io,certmanager.k8s.io/Issuer,ClusterIssuer": isReady,

		"external-secrets.io/ExternalSecret,PushSecret,SecretStore,ClusterSecretStore": isReady,

		"external-secrets.io/ClusterExternalSecret": clusterExternalSecret,
		"bitnami.com/SealedSecret":                  anyGeneration(ready("Synced")),

		"monitoring.coreos.com/Prometheus": first(prometheus(), waiting),
		// Older operators report nothing for these.
		"monitoring.coreos.com/PrometheusAgent,Alertmanager,ThanosRuler": prometheus(),

		"keda.sh/ScaledObject,ScaledJob": first(when(Suspended, "Paused=True"),
			when(Degraded, "Fallback=True", "Ready=Unknown/PartialTriggerError"), isReady),

		"kyverno.io/Policy,ClusterPolicy": first(general, fieldIs(Healthy, "status.ready", "true"), waiting),

		"crossplane.io/*": crossplane(),

		"kafka.strimzi.io/Kafka,KafkaBridge,KafkaConnect,KafkaConnector,KafkaMirrorMaker2,KafkaTopic,KafkaUser": first(
			when(Suspended, "ReconciliationPaused=True"), when(Progressing, "NotReady=True/Creating"),
			when(Degraded, "NotReady=True"), isReady),

		"postgresql.cnpg.io/Cluster": first(
			fieldIs(Suspended, "@cnpg.io/reconciliationLoop", "disabled"), when(Suspended, "cnpg.io/hibernation=True"),
			fieldIs(Suspended, "status.phase", "Waiting for user action"), postgresFault,
			phases("status.phase", "Cluster in healthy state", "")),

		"serving.knative.dev/Service,Configuration,Route,Revision,DomainMapping": isReady,
		"operator.knative.dev/KnativeServing,KnativeEventing":                    first(general, waiting),

		"cluster.x-k8s.io/Cluster": first(clusterAPI,
			fieldIs(Progressing, "status.phase", "Pending", "Provisioning"), general, waiting),
		"cluster.x-k8s.io/Machine,MachineDeployment": first(clusterAPI,
			phases("status.phase", "Running", "")),
		"cluster.x-k8s.io/MachinePool":                                             first(clusterAPI, general, waiting),
		"cluster.x-k8s.io/MachineHealthCheck":                                      machineHealthCheck,
		"controlplane.cluster.x-k8s.io/KubeadmControlPlane,AWSManagedControlPlane": first(clusterAPI, general, waiting),
		// A set that selects no cluster yet has seen its spec, and has no condition.
		"addons.cluster.x-k8s.io/ClusterResourceSet": first(when(Degraded, "ResourcesApplied=False"), observed,
			fieldIs(Healthy, "status.observedGeneration", "*"), ready("ResourcesApplied")),

		"kustomize.toolkit.fluxcd.io/Kustomization":                                 fluxWithDependencies,
		"helm.toolkit.fluxcd.io/HelmRelease":                                        fluxWithDependencies,
		"notification.toolkit.fluxcd.io/Receiver":                                   flux,
		"image.toolkit.fluxcd.io/ImagePolicy,ImageRepository,ImageUpdateAutomation": flux,
		"source.toolkit.fluxcd.io/Bucket,GitRepository,HelmChart,OCIRepository":     flux,
		// An OCI repository of charts is only an address, and gets no status.
		"source.toolkit.fluxcd.io/HelmRepository": first(fieldIs(Suspended, "spec.suspend", "true"),
			fieldIs(Healthy, "spec.type", "oci"), flux),
	}
}

func rollout(o manifest.Object) Result {
	status := o.Map("status")
	// Rollouts writes generations as text, and before version 0.10 it wrote a hash there.
	lags := func(seen string, generation int64) bool {
		n, err := strconv.ParseInt(status.String(seen), 10, 64)
		return err == nil && n < generation
	}
	workload, _ := strconv.ParseInt(o.Annotation("rollout.argoproj.io/workload-generation"), 10, 64)
	if status["observedGeneration"] == nil || lags("observedGeneration", number(o, "metadata", "generation")) ||
		o.Map("spec", "workloadRef") != nil && lags("workloadObservedGeneration", workload) {
		return unobserved
	}
	switch phase := Status(status.String("phase")); phase {
	case "Paused":
		return Result{Suspended, status.String("message")}
	case Healthy, Progressing, Degraded:
		return Result{phase, status.String("message")}
	}
	return rolloutWithoutPhase(o)
}

// rolloutWithoutPhase is for controllers before version 1.0.
func rolloutWithoutPhase(o manifest.Object) Result {
	status := o.Map("status")
	stable := cmp.Or(status.String("stableRS"), status.String("canary", "stableRS"),
		status.String("blueGreen", "activeSelector"))
	updated := number(status, "updatedReplicas")
	switch invalid, progress := condition(status, "InvalidSpec"), condition(status, "Progressing"); {
	case isTrue(invalid):
		return Result{Degraded, explain(invalid)}
	case progress["status"] == "False":
		return Result{Degraded, explain(progress)}
	case o.Bool("spec", "paused") || len(status.List("pauseConditions")) > 0:
		return Result{Suspended, "The Rollout is paused"}
	case stable != status.String("currentPodHash") || updated < number(o, "spec", "replicas") ||
		updated < number(status, "replicas") || updated > number(status, "availableReplicas"):
		return Result{Progressing, "Waiting for the new replicas to take over"}
	}
	return healthy
}

// accepted judges the conditions that the Gateway API gives to a Gateway, a listener, or a route under one parent.
func accepted(o, status manifest.Object) Result {
	if condition(status, "Accepted") == nil && condition(status, "Programmed") == nil {
		return waiting(o)
	}
	result := healthy
	for _, name := range []string{"Accepted", "ResolvedRefs", "Programmed"} {
		c := condition(status, name)
		switch {
		case c == nil:
		case isTrue(c):
			result = worseResult(result, judged(o, c, Healthy))
		case c["status"] == "False" && name != "Programmed" && c["reason"] != "Pending":
			result = worseResult(result, judged(o, c, Degraded))
		default:
			result = worseResult(result, judged(o, c, Progressing))
		}
	}
	return result
}

func worseResult(a, b Result) Result {
	if Worse(a.Status, b.Status) != a.Status {
		return b
	}
	return a
}

func gateway(o manifest.Object) Result {
	result := accepted(o, o.Map("status"))
	for _, listener := range o.Maps("status", "listeners") {
		if r := accepted(o, listener); r.Status != Healthy {
			result = worseResult(result, resultf(r.Status, "listener %s: %s", listener.String("name"), r.Message))
		}
	}
	return result
}

// attached gives the worst of a route's parents, or a policy's ancestors.
func attached(field string) check {
	return func(o manifest.Object) Result {
		var result Result
		for _, parent := range o.Maps("status", field) {
			// Controllers leave behind the entry of a parent that the route no longer names.
			if field == "ancestors" || !stale(o, condition(parent, "Accepted")) ||
				namesParent(o, parent.Map("parentRef")) {
				result = worseResult(result, accepted(o, parent))
			}
		}
		return result
	}
}

func namesParent(route, parent manifest.Object) bool {
	namespace := func(ref manifest.Object) string { return cmp.Or(ref.String("namespace"), route.Namespace()) }
	for _, ref := range route.Maps("spec", "parentRefs") {
		if ref.String("name") == parent.String("name") && ref.String("sectionName") == parent.String("sectionName") &&
			namespace(ref) == namespace(parent) {
			return true
		}
	}
	return false
}

// clusterExternalSecret reads the last condition, since older controllers append one for each change.
func clusterExternalSecret(o manifest.Object) Result {
	conditions := o.Maps("status", "conditions")
	if len(conditions) == 0 {
		return waiting(o)
	}
	last := conditions[len(conditions)-1]
	if last["type"] == "Ready" && isTrue(last) {
		return healthy
	}
	return Result{Degraded, explain(last)}
}

func prometheus() check {
	return first(fieldIs(Suspended, "spec.paused", "true"), when(Degraded, "Reconciled=False"),
		when(Healthy, "Available=True"), when(Progressing, "Available=False/StatefulSetNotFound"),
		when(Degraded, "Available=False"), when(Progressing, "Available=*"))
}

// crossplane is for all of its groups and its providers'. Of those, only managed resources and packages are sure to
// get conditions: compositions and the like are configuration.
func crossplane() check {
	reported := first(when(Suspended, "Synced=False/ReconcilePaused"),
		when(Degraded, "Synced=False", "LastAsyncOperation=False"),
		when(Progressing, "Healthy=False/AwaitingPackageRevision", "Installed=False/UnpackingPackage"),
		when(Degraded, "Healthy=False", "RevisionHealthy=False", "RuntimeHealthy=False"),
		when(None, "Synced=True"), // waits only if it is about an older spec
		anyGeneration(first(when(Healthy, "Ready=True", "Established=True"), when(Progressing, "Ready=*"))),
		when(Healthy, "Healthy=True", "RevisionHealthy=True"))
	return func(o manifest.Object) Result {
		if nested := o.Get("status", "conditionedStatus"); nested != nil { // where stacks keep their conditions
			return reported(manifest.Object{"status": nested})
		}
		if result := reported(o); result.Status != None {
			return result
		}
		if o.Get("spec", "forProvider") != nil || o.Get("spec", "package") != nil ||
			o.Kind() == "CompositeResourceDefinition" {
			return waiting(o)
		}
		return healthy
	}
}

// postgresFault knows CloudNativePG's bad phases by their words, since they are sentences and each release adds some.
func postgresFault(o manifest.Object) Result {
	phase := o.String("status", "phase")
	for _, word := range []string{"failing", "unable", "unrecoverable", "cannot", "invalid", "not enough", "error"} {
		if strings.Contains(strings.ToLower(phase), word) {
			return Result{Degraded, strings.TrimSuffix(phase+": "+o.String("status", "phaseReason"), ": ")}
		}
	}
	return Result{}
}

func machineHealthCheck(o manifest.Object) Result {
	if good, all := number(o, "status", "currentHealthy"), number(o, "status", "expectedMachines"); good < all {
		return resultf(Degraded, "%d of %d machines are healthy", good, all)
	}
	return healthy
}
