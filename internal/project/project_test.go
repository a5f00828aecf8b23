package project

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/destination"
	"github.com/plumbcd/plumb/manifest"
)

var prod = &destination.Cluster{Name: "prod", Server: "https://prod.example"}

func read[T any](t testing.TB, text string) (value T) {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// rules returns those of the project "team". Each setting is put in both of Argo CD's ConfigMaps.
func rules(t testing.TB, spec string, settings ...string) *Rules {
	t.Helper()
	config := argo.Config{Data: map[string]string{}}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		config.Data[key] = value
	}
	in := &argo.Installation{Namespace: "argocd",
		ConfigMaps: map[string]argo.Config{argo.SettingsConfigMap: config, argo.ParamsConfigMap: config}}
	p := &argo.Project{Spec: read[argo.ProjectSpec](t, "{"+spec+"}")}
	r, err := Resolve("team", func(string) *argo.Project { return p }, in)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// both checks a rule from both sides. Each list is separated by spaces.
func both(t *testing.T, rule string, check func(string) error, permitted, refused string) {
	t.Helper()
	for item := range strings.FieldsSeq(permitted) {
		if err := check(item); err != nil {
			t.Errorf("%s: %s is refused: %v", rule, item, err)
		}
	}
	for item := range strings.FieldsSeq(refused) {
		if err := check(item); err == nil || !strings.Contains(err.Error(), "project team") {
			t.Errorf("%s: %s gives %v, want a refusal that names the project", rule, item, err)
		}
	}
}

func TestSources(t *testing.T) {
	for _, tc := range [][3]string{
		{``, ``, `https://h/a`},
		{`'*'`, `https://h/a/b git@h:a/b.git /srv/../a`, ``},
		{`'https://h/org/*'`, `https://H/Org/a.git`,
			`https://h/org/a/b https://h/org2/a https://h/org/.. http://h/org/a`},
		{`'https://h/org/**'`, `https://h/org/a/b`, `https://h/org/../x/a https://h/org/%2e%2e/x https://h/x`},
		{`'https://h/{a,b}'`, `https://h/a`, `https://h/c`},
		{`'git@h:org/*'`, `ssh://git@h/org/a.git git@h:org/a`, `git@h:x/a`},
		{`'!https://h/bad', '*'`, `https://h/good`,
			`https://h/bad https://h/BAD.git https://h/bad.git/ https://me@h/bad http://h/bad https://h/x/../bad`},
		{`'*', '!https://h/bad/*'`, `https://h/good/a`, `https://h/bad/a`},
		{`'!https://h/bad'`, `https://other/a`, `https://h/bad`},
		{`'!https://h/bad'`, `https://h/good?bad https://h:8443/bad`,
			`https://h:443/bad http://h:80/bad https://h./bad https://h//bad https://h/bad?x https://h/bad.git#x`},
		{`'!https://h/bad'`, `https://h:4430/bad`, `https://h:/bad https://h:0443/bad https://h.:443/bad`},
		{`'!git@h:bad'`, `git@h:good`, `ssh://git@h:22/bad git@h:/bad`},
		{`'!*'`, ``, `https://h/a git@h:a`},
		{`'!https://h/bad'`, `https://me%23@h/good https://h/bad%23good`,
			`https://me%23@h/bad https://me:%3F@h/bad https://me%2F@h/bad`},
		{`'https://h/org/**', 'https://h/*-config'`, `https://h/org/a%20b https://h/org%2Fa https://h/c%23-config`,
			`https://h%2Forg%2F@other/a https://h/org/..%2Fx`},
		{`'!{https://h/bad,https://g/bad}'`, `https://g/good`, `https://me@h/bad https://g/bad/`},
		{`'https://h/*-config', 'https://*.example/a'`, `https://h/a-config https://h.example/a`,
			`https://h/secret?-config https://h/secret#-config https://other?.example/a`},
		{`'https://h/org/*', 'https://h/a?b=c', 'https://h/v?'`, `https://h/org/a?b=c https://h/a?b=c https://h/v1`,
			`https://h/a`},
		{`'*', '!https://h/[a'`, ``, `https://h/a`},
	} {
		both(t, tc[0], rules(t, "sourceRepos: ["+tc[0]+"]").PermitsSource, tc[1], tc[2])
	}
	if err := rules(t, "").PermitsSource("https://me:hunter2@h/a"); strings.Contains(err.Error(), "hunter2") {
		t.Errorf("the password is in %q", err)
	}
}

func TestSignaturesFailClosed(t *testing.T) {
	policy := func(repos, mode string) string {
		return "sourceIntegrity: {git: {policies: [{repos: [" + repos + "], gpg: {mode: " + mode + "}}]}}"
	}
	for _, tc := range [][3]string{
		{``, `https://h/a`, ``},
		{`signatureKeys: [{keyID: A}]`, `oci://h/a`, `https://h/a`},
		{policy(`{url: '*'}`, "none"), `https://h/a`, ``},
		{policy(`{url: 'https://h/a.git'}`, "head"), `https://h/b`,
			`https://h/a.git https://H/a https://h:443/a https://h/a?x https://me%23@h/a`},
		{policy(`{url: '*'}, {url: '!https://h/free/*'}`, "strict"), `https://h/free/a`,
			`https://h/a https://h/free/../a`},
		{policy(`{url: '*h/org/*'}`, "head"), `https://h/b`, `https://H/Org/a`},
		{`sourceIntegrity: {helm: {}}`, ``, `oci://h/a`},
	} {
		r := rules(t, tc[0])
		both(t, tc[0], func(url string) error { return r.Verifiable(argo.Source{RepoURL: url}) }, tc[1], tc[2])
	}
}

func TestDestinations(t *testing.T) {
	clusters := map[string]*destination.Cluster{
		"prod": prod, "dev": {Name: "dev", Server: "https://dev.example"}, "nameless": {Server: "https://x.example"},
		"own":     {Name: "own", Server: "https://own.example", Project: "team", Namespaces: []string{"a", "b"}},
		"foreign": {Name: "foreign", Server: "https://own.example", Project: "other"},
	}
	const all = `{server: '*', namespace: '*'}`
	for _, tc := range [][3]string{
		{`destinations: []`, `own/a`, `prod/a own/c foreign/a`},
		{`destinations: [` + all + `]`, `prod/a prod/ nameless/a foreign/a`, ``},
		{`destinations: [{server: 'https://prod.*', namespace: team-*}]`, `prod/team-a`, `prod/a prod/ dev/team-a`},
		{`destinations: [{name: prod, namespace: a}]`, `prod/a`, `dev/a nameless/a prod/b`},
		{`destinations: [{server: '*', namespace: '!kube-*'}, ` + all + `]`, `prod/a`, `prod/kube-system`},
		{`destinations: [` + all + `, {name: prod, namespace: '!a'}]`, `prod/b dev/a`, `prod/a`},
		{`destinations: [` + all + `, {server: '!https://prod.*', namespace: a}]`, `prod/b dev/a`, `prod/a`},
		{`destinations: [` + all + `, {server: '!https://prod.example/', namespace: '*'}]`, `dev/a`, `prod/a`},
		{`destinations: [` + all + `, {name: '!prod', namespace: '*'}]`, `dev/a`, `prod/a`},
		{`destinations: [{server: '*', namespace: '!a'}]`, `own/b`, `own/a`},
		{`destinations: [` + all + `, {server: '*', namespace: '![a'}]`, ``, `prod/b`},
		{`destinations: [` + all + `], permitOnlyProjectScopedClusters: true`, `own/a`, `prod/a foreign/a`},
	} {
		r := rules(t, tc[0])
		both(t, tc[0], func(item string) error {
			cluster, namespace, _ := strings.Cut(item, "/")
			return r.PermitsDestination(clusters[cluster], namespace)
		}, tc[1], tc[2])
	}
}

func key(text string) manifest.Key {
	part := strings.Split(text, "/")
	return manifest.Key{Group: part[0], Kind: part[1], Namespace: part[2], Name: part[3]}
}

func TestObjects(t *testing.T) {
	const all = `{group: '*', kind: '*'}`
	for _, tc := range [][3]string{
		{``, `apps/Deployment/a/x`, `/Namespace//a /Secret/b/x`},
		{`clusterResourceWhitelist: [` + all + `]`, `/Namespace//a g/K//x`, ``},
		{`clusterResourceWhitelist: [{group: '', kind: Namespace, name: team-*}]`, `/Namespace//team-a`,
			`/Namespace//a g/Namespace//team-a`},
		{`clusterResourceWhitelist: [` + all + `], clusterResourceBlacklist: [{group: '*.k8s.io', kind: '*'}]`,
			`/Namespace//a x.k8s.io/Role/a/x`, `x.k8s.io/ClusterRole//x`},
		{`namespaceResourceWhitelist: [{group: apps, kind: '*'}]`, `apps/Deployment/a/x`, `/Secret/a/x`},
		{`namespaceResourceWhitelist: []`, ``, `/Secret/a/x`},
		{`namespaceResourceWhitelist: [` + all + `], namespaceResourceBlacklist: [{group: '', kind: Secret}]`,
			`g/Secret/a/x`, `/Secret/a/x`},
		{`namespaceResourceBlacklist: [{group: '', kind: '[Secret'}]`, ``, `/Secret/a/x`},
	} {
		r := rules(t, "destinations: [{server: '*', namespace: a}], "+tc[0])
		both(t, tc[0], func(item string) error { return r.PermitsObject(prod, key(item)) }, tc[1], tc[2])
	}
	r := rules(t, "destinations: [{server: '*', namespace: '*'}], clusterResourceWhitelist: ["+all+"]")
	narrow := &destination.Cluster{Server: "https://narrow.example", Namespaces: []string{"a"}}
	for item, want := range map[string]bool{"/Secret/a/x": true, "/Secret/b/x": false, "/Namespace//a": false} {
		if err := r.PermitsObject(narrow, key(item)); (err == nil) != want {
			t.Errorf("%s in a cluster limited to namespaces: %v", item, err)
		}
	}
}

func TestApplicationsInOtherNamespaces(t *testing.T) {
	for _, tc := range [][4]string{
		{`'*'`, ``, `argocd`, `a`},
		{``, `*`, `argocd`, `a`},
		{`a-*, '/^b\d$/'`, `a-1, b*`, `a-1 b2`, `a-2 b22`},
	} {
		r := rules(t, "sourceNamespaces: ["+tc[0]+"]", "application.namespaces="+tc[1])
		both(t, tc[0], func(namespace string) error {
			return r.AdmitsApp(&argo.Application{Meta: argo.Meta{Namespace: namespace}})
		}, tc[2], tc[3])
	}
}

func TestServiceAccount(t *testing.T) {
	const spec = `destinationServiceAccounts: [{server: 'https://dev*', namespace: '*', defaultServiceAccount: dev},
		{server: '*', namespace: a, defaultServiceAccount: first}, {server: '*', namespace: '[ab]', ` +
		`defaultServiceAccount: 'x:y'},
		{server: '*', defaultServiceAccount: home}, {server: '*', namespace: bad, defaultServiceAccount: '*'}]`
	const on, lax = "application.sync.impersonation.enabled=true", "application.sync.impersonation.enforced=false"
	for _, tc := range []struct {
		settings        []string
		namespace, want string
	}{
		{nil, "a", ""},
		{[]string{on}, "a", "a:first"},
		{[]string{on}, "b", "x:y"},
		{[]string{on}, "", "argocd:home"},
		{[]string{on}, "c", "error"},
		{[]string{on, lax}, "c", ""},
		{[]string{on, lax}, "bad", "error"},
	} {
		app := &argo.Application{Meta: argo.Meta{Namespace: "argocd"}}
		got, err := rules(t, spec, tc.settings...).ServiceAccount(prod, tc.namespace, app)
		if got = strings.TrimPrefix(got, "system:serviceaccount:"); err != nil {
			got = "error"
		}
		if got != tc.want {
			t.Errorf("%+v: got %q, %v", tc, got, err)
		}
	}
}

func TestOrphans(t *testing.T) {
	if o := rules(t, "").Orphans(); o.Enabled {
		t.Error("enabled without being asked for")
	}
	if o := rules(t, "orphanedResources: {}").Orphans(); !o.Enabled || o.Warn {
		t.Errorf("got %+v", o)
	}
	o := rules(t, "orphanedResources: {warn: true, ignore: [{kind: Secret, name: tls-*}, {group: apps}]}").Orphans()
	for item, want := range map[string]bool{
		"/ServiceAccount/a/default": true, "/ConfigMap/a/kube-root-ca.crt": true, "/Service/default/kubernetes": true,
		"/Secret/a/tls-1": true, "apps/Deployment/a/x": true,
		"/Service/a/kubernetes": false, "/Secret/a/x": false, "g/Secret/a/tls-1": false,
	} {
		if !o.Warn || o.Exempt(key(item)) != want {
			t.Errorf("%s: want exempt to be %v", item, want)
		}
	}
}

func TestResolveAddsGlobalProjectsAndScopedRepositories(t *testing.T) {
	projects := read[map[string]*argo.Project](t, `
team: {metadata: {labels: {tier: prod}}, spec: {sourceRepos: ['https://h/own']}}
loner: {metadata: {}, spec: {}}
base: {metadata: {}, spec: {sourceRepos: ['https://h/base']}}`)
	lookUp := func(name string) *argo.Project { return projects[name] }
	installation := func(globals string) *argo.Installation {
		return &argo.Installation{
			ConfigMaps: map[string]argo.Config{
				argo.SettingsConfigMap: {Data: map[string]string{"globalProjects": globals}},
			},
			Secrets: map[string]argo.Config{"repo": {Labels: map[string]string{argo.SecretTypeLabel: "repository"},
				Data: map[string]string{"url": "https://h/scoped", "project": "team"}}},
		}
	}
	in := installation("[{projectName: gone}, {projectName: base, labelSelector: {matchLabels: {tier: prod}}}]")
	team, _ := Resolve("team", lookUp, in)
	both(t, "team", team.PermitsSource, "https://h/own https://h/base https://h/scoped", "https://h/other")
	if loner, _ := Resolve("loner", lookUp, in); len(loner.Spec.SourceRepos) > 0 ||
		len(projects["team"].Spec.SourceRepos) != 1 {
		t.Error("rules leaked into another project")
	}
	if _, err := Resolve("nobody", lookUp, in); !errors.Is(err, ErrNotFound) {
		t.Errorf("got %v", err)
	}
	if _, err := Resolve("team", lookUp, installation("{")); err == nil {
		t.Error("unreadable global projects are passed over")
	}
}

func at(clock string) time.Time {
	t, _ := time.Parse(time.DateTime, "2026-07-01 "+clock+":00")
	return t
}

func TestWindows(t *testing.T) {
	app := &argo.Application{Meta: argo.Meta{Name: "web"},
		Spec: argo.Spec{Destination: argo.Destination{Name: "prod", Namespace: "a"}}}
	const morning = `schedule: '0 9 * * *', duration: 2h, `
	const deny, allow = `{kind: deny, applications: [w*], ` + morning, `{kind: allow, applications: [w*], ` + morning
	for _, tc := range []struct {
		windows, now, started, recheck string
		manual, blocked                bool
	}{
		{windows: deny + `}`, now: "08:59", recheck: "09:00"},
		{windows: deny + `}`, now: "09:00", recheck: "11:00", blocked: true},
		{windows: deny + `}`, now: "11:00"},
		{windows: deny + `}`, now: "10:00", manual: true, blocked: true},
		{windows: deny + `manualSync: true}`, now: "10:00", manual: true},
		{windows: deny + `manualSync: true}`, now: "10:00", blocked: true},
		{windows: deny + `manualSync: true}, ` + deny + `}`, now: "10:00", manual: true, blocked: true},
		{windows: allow + `}, ` + deny + `}`, now: "10:00", blocked: true},
		{windows: allow + `}`, now: "10:00", recheck: "11:00"},
		{windows: allow + `}`, now: "08:00", recheck: "09:00", blocked: true},
		{windows: allow + `manualSync: true}`, now: "08:00", manual: true},
		{windows: allow + `}, {kind: allow, namespaces: [a], schedule: '0 7 * * *', duration: 90m}`, now: "08:00",
			recheck: "08:30"},
		{windows: allow + `syncOverrun: true}`, now: "11:30", started: "10:59"},
		{windows: allow + `syncOverrun: true}`, now: "11:30", started: "11:01", blocked: true},
		{windows: allow + `}`, now: "11:30", started: "10:59", blocked: true},
		{windows: deny + `syncOverrun: true}`, now: "09:30", started: "08:59"},
		{windows: deny + `timeZone: Europe/Berlin}`, now: "07:30", recheck: "09:00", blocked: true},
		{windows: deny + `timeZone: Europe/Berlin}`, now: "09:30"},
		{windows: deny + `namespaces: [b]}`, now: "10:00", blocked: true},
		{windows: deny + `namespaces: [b], andOperator: true}`, now: "10:00"},
		{windows: deny + `namespaces: [a], andOperator: true}`, now: "10:00", blocked: true},
		{windows: `{kind: deny, ` + morning + `clusters: ['https://prod.*']}`, now: "10:00", blocked: true},
		{windows: `{kind: deny, ` + morning + `clusters: [dev]}`, now: "10:00"},
		{windows: `{kind: deny, ` + morning + `}`, now: "10:00"},
		{windows: `{kind: allow, applications: ['*'], schedule: '0 0 31 2 *', duration: 1h}`, now: "10:00",
			blocked: true},
		{windows: deny + `timeZone: Nowhere}`, now: "01:00", blocked: true},
		{windows: `{kind: Deny, applications: ['*'], ` + morning + `}`, now: "01:00", blocked: true},
		{windows: `{kind: deny, applications: ['[w'], ` + morning + `}`, now: "01:00", blocked: true},
		{windows: `{kind: deny, applications: ['*'], schedule: 'TZ=UTC', duration: 1h}`, now: "01:00", blocked: true},
		{windows: `{kind: deny, applications: [other], schedule: x}`, now: "01:00"},
	} {
		recheck, err := rules(t, "syncWindows: ["+tc.windows+"]").Window(app, prod, at(tc.now), tc.manual,
			at(tc.started))
		if (err != nil) != tc.blocked || err != nil && !strings.Contains(err.Error(), "window") ||
			tc.recheck != "" && !recheck.Equal(at(tc.recheck)) {
			t.Errorf("%+v: got %v, %v", tc, recheck, err)
		}
	}
}

func TestAWindowKeepsItsStateUntilTheTimeItGives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, err := ParseWindow(argo.SyncWindow{
			Kind: "deny", TimeZone: rapid.SampledFrom([]string{"", "America/New_York", "Asia/Kolkata"}).Draw(t, "zone"),
			Schedule: rapid.SampledFrom([]string{"*/7 * * * *", "30 1 * * *", "0 22 * * 1-5"}).Draw(t, "schedule"),
			Duration: rapid.SampledFrom([]string{"1m", "3h", "50h"}).Draw(t, "duration"),
		})
		now := at("00:00").Add(time.Duration(rapid.Int64Range(0, int64(365*24*time.Hour)).Draw(t, "now")))
		active, until := w.Active(now)
		if err != nil || !until.After(now) {
			t.Fatalf("%v at %v: %v", until, now, err)
		}
		between := now.Add(time.Duration(rapid.Int64Range(0, int64(until.Sub(now))-1).Draw(t, "later")))
		if later, _ := w.Active(between); later != active {
			t.Fatalf("changed at %v, before %v", between, until)
		}
	})
}
