package action

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/lua"
	"github.com/plumbcd/plumb/manifest"
)

func object(t *testing.T, kind, rest string) manifest.Object {
	apiVersion, kind, _ := strings.Cut(kind, " ")
	value, err := manifest.DecodeValue(kind, fmt.Appendf(nil,
		"{apiVersion: %s, kind: %s, metadata: {name: web, namespace: shop, uid: u}, %s}", apiVersion, kind, rest))
	if err != nil {
		t.Fatal(err)
	}
	return value.(map[string]any)
}

// outcome gives each effect's patch or new object, or the error.
func outcome(t *testing.T, s *Set, o manifest.Object, name, replicas string) string {
	before := o.Clone()
	effects, err := s.Run(o, name, map[string]string{"replicas": replicas}, time.Unix(1800000000, 0))
	if !reflect.DeepEqual(o, before) {
		t.Errorf("%s changed its argument", name)
	}
	if err != nil {
		return err.Error()
	}
	var texts []string
	for _, e := range effects {
		text, _ := e.Patch.JSON()
		if e.Create {
			text, _ = e.Object.JSON()
		}
		texts = append(texts, string(text))
	}
	return strings.Join(texts, " ")
}

func enabled(t *testing.T, s *Set, o manifest.Object) string {
	actions, err := s.List(o)
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, a := range actions {
		if !a.Disabled {
			names = append(names, a.Name)
		}
	}
	return strings.Join(names, " ")
}

func TestBuiltIns(t *testing.T) {
	const canary = "spec: {strategy: {canary: {steps: [{}, {}]}}}, " +
		"status: {currentPodHash: b, stableRS: a, currentStepIndex: 1, pauseConditions: [{}]}"
	for _, tc := range []struct{ kind, rest, enabled, run, replicas, want string }{
		{"apps/v1 DaemonSet", "", "restart", "restart", "",
			`{"spec":{"template":{"metadata":{"annotations":` +
				`{"kubectl.kubernetes.io/restartedAt":"2027-01-15T08:00:00Z"}}}}}`},
		{"apps/v1 Deployment", "spec: {paused: true}", "restart resume scale", "resume", "",
			`{"spec":{"paused":null}}`},
		{"apps/v1 Deployment", "", "pause restart scale", "scale", "0", `{"spec":{"replicas":0}}`},
		{"apps/v1 StatefulSet", "", "restart scale", "scale", "-1",
			`action "scale" on StatefulSet shop/web: the parameter replicas must be a whole number from 0, not "-1"`},
		{"batch/v1 CronJob", "spec: {jobTemplate: {metadata: {labels: {a: b}}, spec: {x: {}}}}", "create-job suspend",
			"create-job", "", `{"apiVersion":"batch/v1","kind":"Job","metadata":{"annotations":` +
				`{"cronjob.kubernetes.io/instantiate":"manual"},"labels":{"a":"b"},` +
				`"name":"web-1800000000","namespace":"shop",` +
				`"ownerReferences":[{"apiVersion":"batch/v1","blockOwnerDeletion":true,"controller":true,` +
				`"kind":"CronJob","name":"web","uid":"u"}]},"spec":{"x":{}}}`},
		{"batch/v1 Job", "status: {conditions: [{type: Complete, status: 'True'}]}", "", "x", "",
			`action "x" on Job shop/web: no such action`},
		{"argoproj.io/v1alpha1 Rollout", canary, "abort pause promote-full restart resume skip-current-step",
			"skip-current-step", "", `{"status":{"currentStepIndex":2,"pauseConditions":null}}`},
		{"argoproj.io/v1alpha1 Rollout", "status: {currentPodHash: b, abort: true}", "promote-full restart retry",
			"retry", "", `{"status":{"abort":null}}`},
		{"external-secrets.io/v1 ExternalSecret", "spec: {refreshInterval: 0s}", "", "refresh", "",
			`{"metadata":{"annotations":{"force-sync":"2027-01-15T08:00:00Z"}}}`},
		{"helm.toolkit.fluxcd.io/v2 HelmRelease", "spec: {suspend: true}", "resume", "resume", "",
			`{"spec":{"suspend":false}}`},
	} {
		o := object(t, tc.kind, tc.rest)
		if got := enabled(t, nil, o); got != tc.enabled {
			t.Errorf("%s: enabled are %q, want %q", tc.kind, got, tc.enabled)
		}
		if got := outcome(t, nil, o, tc.run, tc.replicas); got != tc.want {
			t.Errorf("%s:\n got %s\nwant %s", tc.kind, got, tc.want)
		}
	}
}

func script(source string) Script {
	return func() (*lua.Script, error) { return lua.Compile("test", source) }
}

var deployments = schema.GroupKind{Group: "apps", Kind: "Deployment"}

func TestScripts(t *testing.T) {
	o := object(t, "apps/v1 Deployment", "spec: {big: 9007199254740993, dirs: [{emptyDir: {}}], selector: {a: b}}")
	for source, want := range map[string]string{
		`return obj`: `{}`,
		`obj.spec.replicas = tonumber(actionParams.replicas) return obj`: `{"spec":{"replicas":3}}`,
		`obj.spec.selector = {} obj.metadata.labels = {} return obj`: `{"metadata":{"labels":{}},` +
			`"spec":{"selector":{"a":null}}}`,
		`return {{operation = "create", resource = {apiVersion = "v1", kind = "Pod", spec = obj.spec.dirs[1]}},
			{operation = "patch", resource = obj}}`: `{"apiVersion":"v1","kind":"Pod","spec":{"emptyDir":{}}} {}`,
		`obj.metadata.namespace = "bank" return obj`:          "can patch only its own object, not Deployment bank/web",
		`return {{operation = "delete", resource = obj}}`:     errResult.Error(),
		`return {{operation = "create", resource = {a = 1}}}`: "has no apiVersion or kind",
	} {
		s := &Set{Settings: map[schema.GroupKind]Scripts{deployments: {Actions: map[string]Script{"do": script(
			source)}}}}
		if got := outcome(t, s, o, "do", "3"); !strings.HasSuffix(got, want) {
			t.Errorf("%s:\n got %s\nwant %s", source, got, want)
		}
	}
}

func TestWhatHidesWhat(t *testing.T) {
	layer := func(source string, merge bool) map[schema.GroupKind]Scripts {
		return map[schema.GroupKind]Scripts{deployments: {Discovery: script(source), Merge: merge}}
	}
	const own = `return {own = {}, restart = {disabled = true}}`
	for want, s := range map[string]*Set{
		"own":             {Settings: layer(own, false), Folder: layer(`return {filed = {}}`, false)},
		"own pause scale": {Settings: layer(own, true)},
		"filed own":       {Settings: layer(own, true), Folder: layer(`return {filed = {}}`, false)},
		"":                {Settings: layer(`return {}`, false)},
	} {
		if got := enabled(t, s, object(t, "apps/v1 Deployment", "")); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
