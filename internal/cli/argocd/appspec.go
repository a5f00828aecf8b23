package argocd

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/manifest"
)

// The flags that set and unset the parts of an Application's spec.

type src = argo.Source

var sourceFields = []field[src]{
	{"repo", "the repository's URL", func(s *src) any { return &s.RepoURL }},
	{"path", "the folder in the repository", func(s *src) any { return &s.Path }},
	{"helm-chart", "the chart's name", func(s *src) any { return &s.Chart }},
	{"revision", "the branch, tag, commit or chart version", func(s *src) any { return &s.TargetRevision }},
	{"tag-prefix", "what tags begin with, before their version", func(s *src) any { return &s.TagPrefix }},
	{"ref", "the name by which other sources use this one's files", func(s *src) any { return &s.Ref }},
	{"source-name", "the source's name; it also says which of several is meant", func(s *src) any { return &s.Name }},

	{"values", "a values file", helm(func(h *argo.Helm) any { return &h.ValueFiles })},
	{"ignore-missing-value-files", "skip values files that do not exist",
		helm(func(h *argo.Helm) any { return &h.IgnoreMissingValueFiles })},
	{"values-literal-file", "a file or URL whose values go into the spec", helm(literalValues)},
	{"release-name", "Helm's release name", helm(func(h *argo.Helm) any { return &h.ReleaseName })},
	{"helm-version", "Helm's version", helm(func(h *argo.Helm) any { return &h.Version })},
	{"helm-pass-credentials", "send credentials to all domains",
		helm(func(h *argo.Helm) any { return &h.PassCredentials })},
	{"helm-set", "a value, as NAME=VALUE", helm(helmParameters(false))},
	{"helm-set-string", "a string value, as NAME=VALUE", helm(helmParameters(true))},
	{"parameter,p", "the same as --helm-set", helm(helmParameters(false))},
	{"helm-set-file", "a value from a file, as NAME=PATH", helm(func(h *argo.Helm) any {
		return pair(func(name, path string) error {
			upsert(&h.FileParameters, argo.HelmFileParameter{Name: name, Path: path},
				func(p argo.HelmFileParameter) string { return p.Name })
			return nil
		})
	})},
	{"helm-skip-crds", "leave out the chart's crds folder", helm(func(h *argo.Helm) any { return &h.SkipCrds })},
	{"helm-skip-schema-validation", "do not check values",
		helm(func(h *argo.Helm) any { return &h.SkipSchemaValidation })},
	{"helm-skip-tests", "leave out the chart's tests", helm(func(h *argo.Helm) any { return &h.SkipTests })},
	{"helm-namespace", "the release's namespace", helm(func(h *argo.Helm) any { return &h.Namespace })},
	{"helm-kube-version", "the Kubernetes version that the chart sees",
		helm(func(h *argo.Helm) any { return &h.KubeVersion })},
	{"helm-api-versions", "an API version that the chart sees", helm(func(h *argo.Helm) any { return &h.APIVersions })},

	{"nameprefix", "Kustomize's name prefix", kustomize(func(k *kust) any { return &k.NamePrefix })},
	{"namesuffix", "Kustomize's name suffix", kustomize(func(k *kust) any { return &k.NameSuffix })},
	{"kustomize-version", "Kustomize's version", kustomize(func(k *kust) any { return &k.Version })},
	{"kustomize-namespace", "Kustomize's namespace", kustomize(func(k *kust) any { return &k.Namespace })},
	{"kustomize-image", "an image, as NAME:TAG or NAME=OTHER:TAG", kustomize(func(k *kust) any {
		return each(func(image string) error { upsert(&k.Images, image, imageName); return nil })
	})},
	{"kustomize-replica", "a workload's replicas, as NAME=COUNT", kustomize(func(k *kust) any {
		return pair(func(name, count string) error {
			n, err := strconv.ParseUint(count, 10, 31)
			upsert(&k.Replicas, argo.KustomizeReplica{Name: name, Count: strconv.AppendUint(nil, n, 10)}, replicaName)
			return either(err != nil, errors.New("the count is not a number"), nil)
		})
	})},
	{"kustomize-common-label", "a label for all objects, as NAME=VALUE",
		kustomize(func(k *kust) any { k.CommonLabels = nil; return entries(&k.CommonLabels) })},
	{"kustomize-common-annotation", "an annotation for all objects, as NAME=VALUE",
		kustomize(func(k *kust) any { k.CommonAnnotations = nil; return entries(&k.CommonAnnotations) })},
	{"kustomize-force-common-label", "replace labels", kustomize(func(k *kust) any { return &k.ForceCommonLabels })},
	{"kustomize-force-common-annotation", "replace annotations",
		kustomize(func(k *kust) any { return &k.ForceCommonAnnotations })},
	{"kustomize-label-without-selector", "keep labels out of selectors",
		kustomize(func(k *kust) any { return &k.LabelWithoutSelector })},
	{"kustomize-label-include-templates", "put labels on templates",
		kustomize(func(k *kust) any { return &k.LabelIncludeTemplates })},
	{"kustomize-kube-version", "the Kubernetes version that charts see",
		kustomize(func(k *kust) any { return &k.KubeVersion })},
	{"kustomize-api-versions", "an API version that charts see",
		kustomize(func(k *kust) any { return &k.APIVersions })},
	{"ignore-missing-components", "skip components that do not exist",
		kustomize(func(k *kust) any { return &k.IgnoreMissingComponents })},

	{"directory-recurse", "read subfolders too", func(s *src) any { return &made(&s.Directory).Recurse }},
	{"directory-include", "a glob of the files to read", func(s *src) any { return &made(&s.Directory).Include }},
	{"directory-exclude", "a glob of the files to skip", func(s *src) any { return &made(&s.Directory).Exclude }},
	{"jsonnet-tla-str", "a top-level argument, as NAME=STRING",
		func(s *src) any { return variables(&jsonnet(s).TLAs, false) }},
	{"jsonnet-tla-code", "a top-level argument, as NAME=CODE",
		func(s *src) any { return variables(&jsonnet(s).TLAs, true) }},
	{"jsonnet-ext-var-str", "a variable, as NAME=STRING",
		func(s *src) any { return variables(&jsonnet(s).ExtVars, false) }},
	{"jsonnet-ext-var-code", "a variable, as NAME=CODE",
		func(s *src) any { return variables(&jsonnet(s).ExtVars, true) }},
	{"jsonnet-libs", "a folder of libraries", func(s *src) any {
		return each(func(lib string) error { upsert(&jsonnet(s).Libs, lib, itself); return nil })
	}},

	{"config-management-plugin", "the plugin's name", func(s *src) any { return &made(&s.Plugin).Name }},
	{"plugin-env", "a variable for the plugin, as NAME=VALUE", func(s *src) any {
		return pair(func(name, value string) error {
			upsert(&made(&s.Plugin).Env, argo.NameValue{Name: name, Value: value}, entryName)
			return nil
		})
	}},
}

var unsetFields = []field[src]{
	{"parameter,p", "remove a Helm parameter",
		helm(func(h *argo.Helm) any { return without(&h.Parameters, parameterName) })},
	{"values", "remove a values file", helm(func(h *argo.Helm) any { return without(&h.ValueFiles, itself) })},
	{"values-literal", "remove the values in the spec", helm(func(h *argo.Helm) any {
		return toggle(func(on bool) { zero(&h.Values)(on); zero(&h.ValuesObject)(on) })
	})},
	{"ignore-missing-value-files", "unset it",
		helm(func(h *argo.Helm) any { return zero(&h.IgnoreMissingValueFiles) })},
	{"pass-credentials", "unset it", helm(func(h *argo.Helm) any { return zero(&h.PassCredentials) })},
	{"nameprefix", "unset it", kustomize(func(k *kust) any { return zero(&k.NamePrefix) })},
	{"namesuffix", "unset it", kustomize(func(k *kust) any { return zero(&k.NameSuffix) })},
	{"kustomize-version", "unset it", kustomize(func(k *kust) any { return zero(&k.Version) })},
	{"kustomize-namespace", "unset it", kustomize(func(k *kust) any { return zero(&k.Namespace) })},
	{"ignore-missing-components", "unset it", kustomize(func(k *kust) any { return zero(&k.IgnoreMissingComponents) })},
	{"kustomize-image", "remove an image", kustomize(func(k *kust) any {
		return each(func(image string) error { return without(&k.Images, imageName)(imageName(image)) })
	})},
	{"kustomize-replica", "remove a workload's replicas",
		kustomize(func(k *kust) any { return without(&k.Replicas, replicaName) })},
	{"plugin-env", "remove a plugin's variable", func(s *src) any {
		return each(func(name string) error {
			if s.Plugin == nil {
				return nil
			}
			return without(&s.Plugin.Env, entryName)(name)
		})
	}},
	{"ref", "unset it", func(s *src) any { return zero(&s.Ref) }},
}

var specFields = []field[argo.Spec]{
	{"project", "the project", func(s *argo.Spec) any { return &s.Project }},
	{"dest-server", "the cluster's URL", func(s *argo.Spec) any { return &s.Destination.Server }},
	{"dest-name", "the cluster's name", func(s *argo.Spec) any { return &s.Destination.Name }},
	{"dest-namespace", "the namespace to deploy to", func(s *argo.Spec) any { return &s.Destination.Namespace }},
	{"revision-history-limit", "how many deployments to remember",
		func(s *argo.Spec) any { return made(&s.RevisionHistoryLimit) }},
	{"sync-policy", "manual or automated", func(s *argo.Spec) any {
		return once(func(policy string) error {
			switch policy {
			case "none", "manual":
				made(&s.SyncPolicy).Automated = nil
			case "automated", "automatic", "auto":
				made(&s.SyncPolicy).Automated = &argo.Automated{}
			default:
				return errors.New("want manual or automated")
			}
			return nil
		})
	}},
	{"auto-prune", "let automated syncs prune", func(s *argo.Spec) any { return &automated(s).Prune }},
	{"self-heal", "let automated syncs undo drift", func(s *argo.Spec) any { return &automated(s).SelfHeal }},
	{"allow-empty", "let automated syncs prune everything", func(s *argo.Spec) any { return &automated(s).AllowEmpty }},
	{"sync-option", "add a sync option, or after ! remove it", func(s *argo.Spec) any {
		return each(func(option string) error {
			options := &made(&s.SyncPolicy).SyncOptions
			if unwanted, ok := strings.CutPrefix(option, "!"); ok {
				return without(options, itself)(unwanted)
			}
			upsert(options, option, itself)
			return nil
		})
	}},
}

const noHydrator = "Plumb has no source hydrator"

var specFlags = slices.Concat(flagsOf(sourceFields), flagsOf(specFields), retryFlags("sync-"), []flag{
	{"validate", true, "check that the sources render"}, {"env", idle{""}, "it was Ksonnet's"},
	{"dry-source-repo", refused{""}, noHydrator}, {"dry-source-revision", refused{""}, noHydrator},
	{"dry-source-path", refused{""}, noHydrator}, {"sync-source-branch", refused{""}, noHydrator},
	{"sync-source-path", refused{""}, noHydrator}, {"hydrate-to-branch", refused{""}, noHydrator},
})

func retryFlags(prefix string) []flag {
	return []flag{
		{prefix + "retry-limit", 0, "how often to try a failed sync again"},
		{prefix + "retry-refresh", false, "try again with the newest revision"},
		{prefix + "retry-backoff-duration", 5 * time.Second, "the first pause"},
		{prefix + "retry-backoff-max-duration", 3 * time.Minute, "the longest pause"},
		{prefix + "retry-backoff-factor", 2, "how each pause grows"},
	}
}

// retry changes a strategy, which may be nil, by the flags.
func (c *call) retry(prefix string, retry *argo.Retry) *argo.Retry {
	fresh := c.given(prefix + "retry-limit")
	if fresh && c.number(prefix+"retry-limit") == 0 {
		return nil
	} else if fresh {
		retry = &argo.Retry{Limit: c.number(prefix + "retry-limit")}
	}
	set := func(name string) bool { return fresh || retry != nil && c.given(prefix+name) }
	if set("retry-backoff-duration") {
		made(&retry.Backoff).Duration = c.text(prefix + "retry-backoff-duration")
	}
	if set("retry-backoff-max-duration") {
		made(&retry.Backoff).MaxDuration = c.text(prefix + "retry-backoff-max-duration")
	}
	if set("retry-backoff-factor") {
		made(&retry.Backoff).Factor = new(c.number(prefix + "retry-backoff-factor"))
	}
	if set("retry-refresh") {
		retry.Refresh = c.on(prefix + "retry-refresh")
	} else if retry == nil && anyGiven(c, retryFlags(prefix)) {
		c.note("the flags for retries have no effect without --%sretry-limit", prefix)
	}
	return retry
}

// setSpec changes a spec, and one of its sources unless that is nil, by the flags.
func (c *call) setSpec(spec *argo.Spec, source *src) error {
	if source != nil {
		if err := applyToSource(c, sourceFields, source); err != nil {
			return err
		}
	}
	// A destination has a server or a name, never both.
	zero(&spec.Destination.Server)(c.given("dest-name"))
	zero(&spec.Destination.Name)(c.given("dest-server"))
	err := apply(c, specFields, spec)
	made(&spec.SyncPolicy).Retry = c.retry("sync-", made(&spec.SyncPolicy).Retry)
	if p := spec.SyncPolicy; p.Automated == nil {
		dropIfEmpty(&spec.SyncPolicy)
	}
	return err
}

func applyToSource(c *call, fields []field[src], source *src) error {
	// An empty block chooses the tool, so one that the user wrote stays.
	keepHelm, keepKustomize := isEmpty(source.Helm), isEmpty(source.Kustomize)
	err := apply(c, fields, source)
	if !keepHelm {
		dropIfEmpty(&source.Helm)
	}
	if !keepKustomize {
		dropIfEmpty(&source.Kustomize)
	}
	if c.given("directory-recurse") && (source.Helm != nil || source.Kustomize != nil || !c.on("directory-recurse")) {
		dropIfEmpty(&source.Directory)
	}
	return err
}

func isEmpty(value any) bool {
	data, _ := json.Marshal(value)
	return string(data) == "{}"
}

func dropIfEmpty[T any](p **T) { zero(p)(isEmpty(*p)) }

func zero[T any](p *T) toggle {
	return func(on bool) {
		if on {
			*p = *new(T)
		}
	}
}

type kust = argo.Kustomize

func helm(at func(*argo.Helm) any) func(*src) any {
	return func(s *src) any { return at(made(&s.Helm)) }
}
func kustomize(at func(*kust) any) func(*src) any {
	return func(s *src) any { return at(made(&s.Kustomize)) }
}
func jsonnet(s *src) *argo.Jsonnet               { return &made(&s.Directory).Jsonnet }
func parameterName(p argo.HelmParameter) string  { return p.Name }
func replicaName(r argo.KustomizeReplica) string { return r.Name }
func entryName(e argo.NameValue) string          { return e.Name }

// automated makes the block where there is none, without turning automated sync on.
func automated(s *argo.Spec) *argo.Automated {
	if made(&s.SyncPolicy).Automated == nil {
		s.SyncPolicy.Automated = &argo.Automated{Enabled: new(false)}
	}
	return s.SyncPolicy.Automated
}

// imageName returns the image that an override is for. A colon before the last slash is a registry's port.
func imageName(image string) string {
	name, _, _ := strings.Cut(image, "=")
	name, _, _ = strings.Cut(name, "@")
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		return name[:colon]
	}
	return name
}

func helmParameters(forceString bool) func(*argo.Helm) any {
	return func(h *argo.Helm) any {
		return pair(func(name, value string) error {
			value = regexp.MustCompile(`([^\\]),`).ReplaceAllString(value, `$1\,`) // a comma is part of the value
			upsert(&h.Parameters, argo.HelmParameter{Name: name, Value: value, ForceString: forceString}, parameterName)
			return nil
		})
	}
}

func literalValues(h *argo.Helm) any {
	return content(func(name string, data []byte) error {
		values, err := manifest.DecodeValue(name, data)
		if _, isMap := values.(map[string]any); err != nil {
			return err
		} else if !isMap && values != nil {
			return errors.New("the values are not a map")
		}
		encoded, err := json.Marshal(values, json.Deterministic(true))
		h.Values, h.ValuesObject = "", either(values == nil, nil, jsontext.Value(encoded))
		return err
	})
}

func variables(list *[]argo.JsonnetVar, code bool) each {
	return pair(func(name, value string) error {
		upsert(list, argo.JsonnetVar{Name: name, Value: value, Code: code},
			func(v argo.JsonnetVar) string { return v.Name })
		return nil
	})
}
