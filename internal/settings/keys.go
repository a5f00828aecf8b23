package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/glob"
)

// A keyGroup is keys that fare alike under Plumb. The first group with a pattern that fits decides.
type keyGroup struct {
	patterns string
	// why says why they are not read, and is empty for those that are.
	why string
	// moot is set where Plumb has no need of what they control.
	moot bool
}

var keyGroups = map[string][]keyGroup{
	argo.SettingsConfigMap: {
		{patterns: `url additionalUrls admin.enabled accounts.* passwordPattern users.anonymous.enabled
			users.session.duration oidc.config oidc.tls.insecure.skip.verify dex.config installationID globalProjects
			application.instanceLabelKey application.resourceTrackingMethod application.sync.impersonation.enabled
			application.sync.impersonation.enforced application.sync.requireOverridePrivilegeForRevisionSync
			cluster.inClusterEnabled helm.enable helm.valuesFileSchemes jsonnet.enable kustomize.enable
			kustomize.buildOptions kustomize.buildOptions.* kustomize.path.* kustomize.version.*
			resource.customizations resource.customizations.* resource.exclusions resource.inclusions
			resource.compareoptions resource.sensitive.mask.annotations server.maxPodLogsToRender
			server.rbac.disableApplicationFineGrainedRBACInheritance statusbadge.enabled timeout.reconciliation
			timeout.reconciliation.jitter timeout.hard.reconciliation ui.bannercontent ui.bannerurl
			webhook.maxPayloadSizeMB`},
		{"resource.respectRBAC", "a kind that cannot be listed affects only its own objects", true},
		{"resource.ignoreResourceUpdatesEnabled webhook.refresh.*", "an event that changes nothing is cheap", true},
		{"server.rbac.log.enforce.enable", "logs always need their own permission", true},
		{"exec.shells", "there is no web terminal", true},
		{"exec.enabled", "there is no web terminal", false},
		{"extension.config extension.config.*", "there are no extensions", false},
		{"commit.author.* sourceHydrator.*", "there is no source hydrator", false},
		{"resource.*EventLabelKeys", "Events carry no labels", false},
		{"repositories repository.credentials helm.repositories", "repositories are read from Secrets", false},
		{"configManagementPlugins", "plugins run as sidecars", false},
		{"ui.* help.* ga.* *.links statusbadge.url resource.customLabels application.allowedNodeLabels",
			"the web pages have no such option", false},
	},
	argo.ParamsConfigMap: {
		{patterns: `application.namespaces controller.resource.health.persist controller.sync.timeout.seconds
			notificationscontroller.selfservice.enabled reposerver.enable.git.submodule
			reposerver.include.hidden.directories server.api.content.types server.basehref server.disable.auth
			server.insecure server.rootpath server.sync.replace.allowed server.tls.minversion
			applicationsetcontroller.namespaces applicationsetcontroller.policy applicationsetcontroller.dryrun
			applicationsetcontroller.allowed.scm.providers applicationsetcontroller.enable.scm.providers
			applicationsetcontroller.enable.new.git.file.globbing applicationsetcontroller.enable.policy.override
			applicationsetcontroller.enable.progressive.syncs applicationsetcontroller.enable.tokenref.strict.mode
			applicationsetcontroller.global.preserved.annotations applicationsetcontroller.global.preserved.labels
			applicationsetcontroller.requeue.after applicationsetcontroller.scm.root.ca.path
			applicationsetcontroller.status.max.resources.count`},
		{"hydrator.enabled", "there is no source hydrator", false},
		{"controller.self.heal.*", "self-heal backs off from 2s to 5m, by a factor of 3", false},
		{"controller.sync.wave.delay.seconds", "a wave starts as soon as the one before is healthy", false},
		{"controller.repo.error.grace.period.seconds", "the grace is 3 minutes", false},
		{"reposerver.allow.oob.symlinks", "no symlink may leave its repository", false},
		{"server.enable.proxy.extension", "there are no extensions", false},
		{"otlp.address", "there is no tracing", false},
		{"server.tls.*", "TLS has Go's ciphers, from version 1.2 or 1.3", false},
		{"reposerver.*.size reposerver.oci.layer.media.types reposerver.plugin.*", "Plumb has its own limits", false},
		{"controller.diff.server.side", "there is one diff", true},
		{"*.log.format *.log.level log.format.* *.debug *listen.address", "plumb serve takes a flag for it", true},
		{`redis.* repo.server commit.server commitserver.* dexserver.* server.dex.* *.repo.server.* *.grpc.*
			reposerver.*tls* reposerver.client.ca.path server.staticassets otlp.*`,
			"Plumb is one process", true},
		{`*.processors *.processors.count *.parallelism.limit *.cache.* *.k8s.* *.k8sclient.* *.profile.enabled
			*.concurrent.reconciliations.max *.enable.leader.election controller.sharding.algorithm
			server.enable.gzip server.webhook.refresh.workers`,
			"it tunes Argo CD's processes", true},
	},
}

func groupOf(configMap, key string) keyGroup {
	for _, group := range keyGroups[configMap] {
		if slices.ContainsFunc(strings.Fields(group.patterns), func(p string) bool { return glob.Match(p, key) }) {
			return group
		}
	}
	return keyGroup{why: "Plumb does not read this key"}
}

// Unread describes the keys in use that nothing reads: those whose effect is lost, and those that Plumb has no need
// of. A key that is empty or false asks for nothing.
func Unread(in *argo.Installation) (lost, moot []string) {
	for _, configMap := range slices.Sorted(maps.Keys(keyGroups)) {
		data := in.ConfigMaps[configMap].Data
		for _, key := range slices.Sorted(maps.Keys(data)) {
			switch group, value := groupOf(configMap, key), strings.TrimSpace(data[key]); {
			case group.why == "", value == "", value == "false":
			case group.moot:
				moot = append(moot, fmt.Sprintf("%s %s: %s", configMap, key, group.why))
			default:
				lost = append(lost, fmt.Sprintf("%s %s is not honoured: %s", configMap, key, group.why))
			}
		}
	}
	return lost, moot
}
