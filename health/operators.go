package health

import (
	"maps"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/manifest"
)

// operatorRules are for operators that report in a field or a condition of their own, and for those whose first
// report a wave should wait for.
func operatorRules() table {
	reports := first(general, waiting)
	phase := func(good, bad string) check { return phases("status.phase", good, bad) }
	state := func(good, bad string) check { return phases("status.state", good, bad) }
	colour := phases("status.health", "green", "red")
	// Gloo writes a state as a name or as its number, and once for each installation that reads the object.
	glooState := first(fieldIs(Suspended, "status.state", "Pending", "0"), state("Accepted|1", "Rejected|2|Warning|3"))
	gloo := first(each("statuses", glooState), glooState)
	return table{
		// Databases and queues.
		"acid.zalan.do/postgresql": phases("status.PostgresClusterStatus", "Running",
			"CreateFailed|UpdateFailed|SyncFailed|Invalid"),
		"psmdb.percona.com/PerconaServerMongoDB": first(
			fieldIs(Suspended, "status.state", "paused"), state("ready", "error")),
		"pxc.percona.com/PerconaXtraDBCluster": first(
			fieldIs(Suspended, "status.state", "paused"), state("ready", "error")),
		"k8s.mariadb.com,mariadb.mmontes.io/MariaDB,Database,Grant,User": reports,
		"k8s.mariadb.com,mariadb.mmontes.io/Backup,SqlJob": first(
			when(Degraded, "Complete=*/JobFailed|CronJobFailed"), reports),
		"clickhouse.altinity.com/ClickHouseInstallation": phases("status.status", "Completed", "Aborted|Failed"),
		"clickhouse-keeper.altinity.com/ClickHouseKeeperInstallation": phases("status.status", "Completed",
			"Aborted|Failed"),
		"elasticsearch.k8s.elastic.co/Elasticsearch": first(fieldIs(Degraded, "status.phase", "Invalid"),
			fieldIs(Progressing, "status.phase", "ApplyingChanges", "MigratingData"), colour),
		"beat.k8s.elastic.co/Beat":         colour,
		"logstash.k8s.elastic.co/Logstash": colour,
		"rabbitmq.com/RabbitmqCluster": first(when(Degraded, "ReconcileSuccess=False"),
			when(Progressing, "ClusterAvailable=False", "AllReplicasReady=False"), ready("AllReplicasReady")),
		"rabbitmq.com/Binding,Exchange,Permission,Policy,Queue,Shovel,User,Vhost":           reports,
		"platform.confluent.io/Connect,ControlCenter,Kafka,KsqlDB,SchemaRegistry,Zookeeper": phase("RUNNING", ""),
		"argoproj.io/EventBus":                  ready("Deployed"),
		"zookeeper.pravega.io/ZookeeperCluster": readyReplicas,
		"solr.apache.org/SolrCloud":             readyReplicas,

		// Storage.
		"snapshot.storage.k8s.io/VolumeSnapshot,VolumeSnapshotContent": first(
			fieldIs(Healthy, "status.readyToUse", "true"), fieldIs(Degraded, "status.error.message", "*"), waiting),
		"ceph.rook.io/CephCluster": first(fieldIs(Degraded, "status.ceph.health", "HEALTH_WARN", "HEALTH_ERR"),
			state("Created|Connected", "Error")),
		"ceph.rook.io/CephObjectStore":           phase("Ready|Connected", "Failure"),
		"objectbucket.io/ObjectBucketClaim":      phase("Bound", "Failed"),
		"minio.min.io/Tenant":                    phases("status.currentState", "Initialized", ""),
		"trident.netapp.io/TridentOrchestrator":  phases("status.status", "Installed", "Failed|Error"),
		"trident.netapp.io/TridentBackendConfig": phases("status.lastOperationStatus", "Success", "Failed"),
		"astra.netapp.io/AppVault":               state("available", "failed|error"),
		"astra.netapp.io/Backup,ExecHooksRun,ResourceBackup,ResticVolumeBackup,Snapshot": state("Completed",
			"Failed|Error"),

		// Traffic.
		"gateway.solo.io/Gateway,MatchableHttpGateway,RouteOption,RouteTable,VirtualHostOption,VirtualService": gloo,
		"gloo.solo.io/Proxy,Settings,Upstream,UpstreamGroup":                                                   gloo,
		"projectcontour.io/HTTPProxy,ExtensionService": first(
			// A proxy that nothing includes yet is not at fault, and its parent may be in a later wave.
			fieldIs(Healthy, "status.currentStatus", "orphaned"), ready("Valid")),
		"route.openshift.io/Route":       first(each("ingress", ready("Admitted")), waiting),
		"install.istio.io/IstioOperator": phases("status.status", "HEALTHY", "ERROR|ACTION_REQUIRED"),
		"flagger.app/Canary":             phase("Initialized|Succeeded", "Failed"),
		"networking.gke.io/ManagedCertificate": phases("status.certificateStatus", "Active",
			"ProvisioningFailed|RenewalFailed|ProvisioningFailedPermanently"),

		// Observability.
		"grafana.integreatly.org/Grafana": first(fieldIs(Degraded, "status.stageStatus", "failed"),
			phases("status.stage", "complete", "")),
		"grafana.integreatly.org/GrafanaDashboard": synchronized("DashboardSynchronized"),
		"grafana.integreatly.org/GrafanaFolder":    synchronized("FolderSynchronized"),
		"operator.victoriametrics.com/VMAgent,VMAlert,VMAlertmanager,VMAuth,VMCluster,VMSingle": first(
			fieldIs(Suspended, "status.updateStatus", "paused"),
			phases("status.updateStatus", "operational", "failed")),
		"jaegertracing.io/Jaeger":                   phase("Running", "Failed"),
		"coralogix.com/Alert,RecordingRuleGroupSet": ready("RemoteSynced"),
		"datadoghq.com/DatadogMetric": first(
			when(Degraded, "Error=True", "Valid=False"), when(Healthy, "Valid=True")),
		"core.humio.com/HumioCluster": state("Running", "ConfigError"),
		"core.humio.com/HumioAction,HumioAlert,HumioIngestToken,HumioParser,HumioRepository,HumioView": first(
			fieldIs(Missing, "status.state", "NotFound"), fieldIs(Unknown, "status.state", "Unknown"),
			state("Exists", "ConfigError")),

		// Workloads.
		"apps.openshift.io/DeploymentConfig": first(fieldIs(Suspended, "spec.paused", "true"),
			when(Degraded, "Progressing=False"), when(Healthy, "Progressing=True/NewReplicationControllerAvailable"),
			when(Progressing, "Progressing=*"), waiting),
		"sparkoperator.k8s.io/SparkApplication": phases("status.applicationState.state", "RUNNING|COMPLETED",
			"FAILED|SUBMISSION_FAILED"),
		"flink.apache.org/FlinkDeployment": first(fieldIs(Healthy, "status.jobStatus.state", "SUSPENDED", "FINISHED"),
			fieldIs(Degraded, "status.jobStatus.state", "FAILED"),
			phases("status.jobManagerDeploymentStatus", "READY", "ERROR")),
		"tower.ansible.com/AnsibleJob": phases("status.ansibleJobResult.status", "successful",
			"failed|error|canceled"),
		"kubevirt.io/VirtualMachine": first(fieldIs(Suspended, "status.printableStatus", "Stopped", "Paused"),
			reports),
		"kubevirt.io/VirtualMachineInstance": reports,
		"serving.kserve.io/InferenceService": first(when(Suspended, "Stopped=True"),
			fieldIs(Degraded, "status.modelStatus.transitionStatus", "BlockedByFailedLoad", "InvalidSpec"), reports),
		"numaflow.numaproj.io/InterStepBufferService,MonoVertex,Pipeline,Vertex": first(observed, unhealthyPart,
			phase("Running|Paused", "Failed")),
		"numaplane.numaproj.io/ISBServiceRollout,MonoVertexRollout,NumaflowControllerRollout,PipelineRollout": first(
			observed, when(Progressing, "ChildResourcesHealthy=False/Progressing"),
			when(Degraded, "ChildResourcesHealthy=False", "ProgressiveUpgradeSucceeded=False"),
			phase("Deployed", "Failed")),
		"lifecycle.keptn.sh/KeptnAppVersion,KeptnTask,KeptnWorkloadInstance,KeptnWorkloadVersion": phases(
			"status.status", "Succeeded", "Failed"),
		"lifecycle.keptn.sh/KeptnEvaluation": phases("status.overallStatus", "Succeeded", "Failed"),

		// Platforms and identity.
		"cnrm.cloud.google.com/*": reports,
		"core.cnrm.cloud.google.com/ConfigConnector,ConfigConnectorContext": phases("status.healthy", "true", "false"),
		"operators.coreos.com/Subscription": first(
			when(Degraded, "CatalogSourcesUnhealthy=True", "InstallPlanFailed=True", "ResolutionFailed=True"),
			// An upgrade that waits for approval leaves the installed version running.
			when(Progressing, "InstallPlanPending=True/Installing"), phases("status.installedCSV", "*", "")),
		"policy.open-cluster-management.io/CertificatePolicy,ConfigurationPolicy,OperatorPolicy": phases(
			"status.compliant", "Compliant", "NonCompliant"),
		"karpenter.sh/NodeClaim":          reports,
		"k8s.keycloak.org/Keycloak":       first(when(Degraded, "HasErrors=True"), reports),
		"onepassword.com/OnePasswordItem": ready("Ready"),
		"iammanager.keikoproj.io/Iamrole": state("Ready",
			"Error|PolicyNotAllowed|RolesMaxLimitReached"),
		"services.cloud.sap.com/ServiceBinding,ServiceInstance": reports,
		"capabilities.3scale.net/*":                             reports,
		"promoter.argoproj.io/ArgoCDCommitStatus,ChangeTransferPolicy,ClusterScmProvider,CommitStatus," +
			"GitRepository,PromotionStrategy,PullRequest,ScmProvider": reports,
		"promoter.argoproj.io/GitCommitStatus,TimedCommitStatus,WebRequestCommitStatus": first(
			each("environments", first(fieldIs(Degraded, "status.phase", "failure"),
				fieldIs(Progressing, "status.phase", "pending"))), reports),
	}
}

// each gives the worst that a check says of the items of a list or map in the status, each read as a status.
func each(field string, c check) check {
	return func(o manifest.Object) Result {
		items, named := o.List("status", field), o.Map("status", field)
		for _, name := range slices.Sorted(maps.Keys(named)) {
			items = append(items, named[name])
		}
		var result Result
		for _, item := range items {
			result = worseResult(result, c(manifest.Object{"metadata": o["metadata"], "status": item}))
		}
		return result
	}
}

// unhealthyPart is for controllers whose conditions named ...Healthy are all True when all is well.
func unhealthyPart(o manifest.Object) Result {
	for _, c := range o.Maps("status", "conditions") {
		if c["status"] == "False" && strings.HasSuffix(c.String("type"), "Healthy") {
			if c["reason"] == "Progressing" {
				return judged(o, c, Progressing)
			}
			return judged(o, c, Degraded)
		}
	}
	return Result{}
}

// synchronized is for Grafana's operator, whose older versions report a hash in place of the condition.
func synchronized(name string) check {
	return first(when(Degraded, name+"=False", "InvalidSpec=True"), when(Healthy, name+"=True"),
		fieldIs(Healthy, "status.hash", "*"), waiting)
}

func readyReplicas(o manifest.Object) Result {
	have := number(o, "status", "readyReplicas")
	want := max(number(o, "spec", "replicas"), number(o, "status", "replicas"))
	if o.Map("status") == nil || have < want {
		return resultf(Progressing, "%d of %d replicas are ready", have, want)
	}
	return healthy
}
