package notify

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/notify/service"
)

type data = map[string]string

func mustCompile(t *testing.T, d data) *config {
	t.Helper()
	c, faults := compile(settings{data: d, secrets: data{"token": "hunter22"}}, &config{})
	if faults != nil {
		t.Fatal(faults)
	}
	return c
}

func TestSubscriptions(t *testing.T) {
	c := mustCompile(t, data{
		"service.slack": "", "service.webhook.ci": "", "trigger.a": "[]", "trigger.b": "[]", "trigger.c": "[]",
		"defaultTriggers": "[a]", "defaultTriggers.ci": "[b, c]",
		"subscriptions": "[{recipients: ['slack:prod'], selector: 'env=prod'}, " +
			"{recipients: [ci], triggers: [c], selector: x}]",
	})
	for _, tc := range []struct {
		labels, app, project data
		want                 string
	}{
		{want: "[] <nil>"},
		{labels: data{"env": "prod", "x": ""}, want: "[{a {slack prod}} {c {ci }}] <nil>"},
		{app: data{subscribePrefix + "b.slack": "x; y;x"}, want: "[{b {slack x}} {b {slack y}}] <nil>"},
		{app: data{subscribePrefix + "slack": "x"}, project: data{subscribePrefix + "ci": ""},
			want: "[{a {slack x}} {b {ci }} {c {ci }}] <nil>"},
		{app: data{subscriptionsPrefix: "[{trigger: [b, c], destinations: [{service: slack, recipients: [z]}]}]"},
			want: "[{b {slack z}} {c {slack z}}] <nil>"},
		{project: data{"b." + legacySuffix: "slack:x, slack:z"}, want: "[{b {slack x}} {b {slack z}}] <nil>"},
		{app: data{subscribePrefix + "d.slack": "x", subscribePrefix + "a.slack": "x"},
			want: `[{a {slack x}}] the trigger "d" is missing or has a fault`},
	} {
		app := &argo.Application{Meta: argo.Meta{Labels: tc.labels, Annotations: tc.app}}
		project := &argo.Project{Meta: argo.Meta{Annotations: tc.project}}
		found, err := c.subscriptions(app, project)
		if got := fmt.Sprint(found, err); got != tc.want || c.maySubscribe(app, project) != (found != nil) {
			t.Errorf("got %s, want %s", got, tc.want)
		}
	}
}

func TestAnAnnotationCannotMultiplySubscriptions(t *testing.T) {
	c := mustCompile(t, data{"service.slack": "", "trigger.a": "[]"})
	many := strings.Repeat("a,", 50_000)
	text := "[{trigger: [" + many + "], destinations: [{service: slack, recipients: [" + many + "]}]}]"
	app := &argo.Application{Meta: argo.Meta{Annotations: data{subscriptionsPrefix: text}}}
	if _, err := c.subscriptions(app, nil); !strings.Contains(fmt.Sprint(err), "more than 500") {
		t.Errorf("got %v", err)
	}
}

func TestAFaultCostsOnlyItsOwnSetting(t *testing.T) {
	c, faults := compile(settings{secrets: data{"token": "hunter22"}, data: data{
		"service.awssqs": "queue: q", "service.slack": "token: $tokn", "service.email": "html: $token",
		"template.bad": "message: '{{ env \"HOME\" }}'", "template.good": "message: hi",
		"trigger.bad": "[{when: 'a =='}]", "trigger.good": "[{when: true}]", "triggers": "",
	}}, &config{})
	want := []string{
		`service.awssqs: the service type "awssqs" is not supported`,
		"service.email: the field /html has the wrong type",
		"service.slack: a $key in token is not in the Secret", `template.bad.message:1: function "env" not defined`,
		"trigger.bad: unexpected token", "triggers: this key is not supported",
	}
	if len(faults) != len(want) || len(c.templates) != 1 || len(c.triggers) != 1 {
		t.Fatalf("got %q", faults)
	}
	for i := range want {
		if !strings.Contains(faults[i], want[i]) {
			t.Errorf("got %q, want %q", faults[i], want[i])
		}
	}
	if got := c.redact(errors.New("no such user hunter22")); got != "no such user ***" {
		t.Errorf("got %q", got)
	}
}

func renderFor(t *testing.T, c *config, to string, templates ...string) service.Message {
	t.Helper()
	app, err := argo.DecodeApplication([]byte(`{"metadata": {"name": "web"},
		"spec": {"sources": [{"repoURL": "git@git.example:shop/web.git",
			"helm": {"parameters": [{"name": "tag", "value": "v2"}]}},
			{"repoURL": "https://git.example/values"}]},
		"status": {"sourceTypes": ["Helm", ""],
			"operationState": {"operation": {"info": [{"name": "why", "value": "fix"}]},
			"startedAt": "2026-03-04T05:06:07Z", "syncResult": {"revisions": ["abc", "def"], "sources": [{}, {}]}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	n := New(Options{Commit: func(_ context.Context, _ *argo.Application, s argo.Source, revision string) (Commit,
		error) {
		return Commit{Message: revision + " of " + s.RepoURL}, nil
	}})
	vars, err := n.variables(t.Context(), c, app, receiver{to, "ops"})
	if err != nil {
		t.Fatal(err)
	}
	message, err := c.render(t.Context(), templates, receiver{to, "ops"}, vars)
	if err != nil {
		t.Fatal(err)
	}
	return message
}

func TestTemplateFunctions(t *testing.T) {
	for text, want := range (data{
		`.context.site }} {{ .serviceType }} {{ .recipient }} {{ .secrets.token`: "here slack ops hunter22",
		`(call .repo.GetCommitMetadata "def").Message`:                           "def of https://git.example/values",
		`(call .repo.GetAppDetails).Helm.GetParameterValueByName "tag"`:          "v2",
		`call .repo.RepoURLToHTTPS (index .app.spec.sources 0).repoURL`:          "https://git.example/shop/web.git",
		`call .repo.RepoURLToHTTPS "https://me:pw@git.example:8443/a/b"`:         "https://git.example:8443/a/b",
		`call .repo.FullNameByRepoURL (index .app.spec.sources 0).repoURL`:       "shop/web",
		`call .sync.GetInfoItem .app "why" | call .strings.ToUpper`:              "FIX",
		`(call .time.Parse .app.status.operationState.startedAt).Year`:           "2026",
		`.app.metadata.name | title | quote`:                                     `"Web"`,
	}) {
		c := mustCompile(t, data{"service.slack": "", "context": "site: here", "template.t": "message: |-\n  {{ " +
			text + " }}"})
		if got := renderFor(t, c, "slack", "t").Text; got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestTemplatesMergeAndOnlyOneServicesPartIsRendered(t *testing.T) {
	c := mustCompile(t, data{
		"service.github": "",
		"template.a": `{message: first, github: {status: {state: pending, label: ci}},` +
			` slack: {blocks: '{{ fail "no" }}'}}`,
		"template.b": `{message: '', github: {status: {state: success}}}`,
	})
	want := "{ops first map[repoURLPath:git@git.example:shop/web.git revisionPath:abc " +
		"status:map[label:ci state:success]]}"
	if got := fmt.Sprint(renderFor(t, c, "github", "a", "b")); got != want {
		t.Errorf("got %s", got)
	}
}

func TestARunawayTemplateIsEnded(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, tc := range []struct {
		ctx        context.Context
		text, want string
	}{
		{t.Context(), `{{repeat 2000000000 "ab"}}`, "larger than"},
		{t.Context(), `{{range 2000000}}text{{end}}`, "larger than 1 MiB"},
		{t.Context(), `{{set . "self" .}}`, "holds itself"},
		{ended, `{{range 9000000000000}}{{end}}`, "canceled"},
	} {
		c := mustCompile(t, data{"service.slack": "", "template.t": "message: |-\n  " + tc.text})
		_, err := c.render(tc.ctx, []string{"t"}, receiver{service: "slack"}, map[string]any{})
		if !strings.Contains(fmt.Sprint(err), tc.want) {
			t.Errorf("%s: got %v", tc.text, err)
		}
	}
}

func TestTextInJSONStaysText(t *testing.T) {
	render := func(template, value string) string {
		c := mustCompile(t, data{"service.slack": "", "template.t": "message: |-\n  " + template})
		message, err := c.render(t.Context(), []string{"t"}, receiver{service: "slack"},
			map[string]any{"v": value})
		if err != nil {
			t.Fatal(err)
		}
		return message.Text
	}
	for _, tc := range [][3]string{
		{`{"a": "{{.v}}"}`, `x", "admin": "yes`, `{"a": "x\", \"admin\": \"yes"}`},
		{`{"a": {{toJson .v}}, "b": "{{.v}}"}`, "\"\n", `{"a": "\"\n", "b": "\"\n"}`},
		{`{"a": "{{.v}}"}`, `already \"escaped\"`, `{"a": "already \"escaped\""}`},
		{`["{{splitList " " .v | join "\",\""}}"]`, "a b", `["a","b"]`},
		{`[prod] said "{{.v}}"`, `"hi"`, `[prod] said ""hi""`},
	} {
		if got := render(tc[0], tc[1]); got != tc[2] {
			t.Errorf("%s: got %s, want %s", tc[0], got, tc[2])
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.StringOf(rapid.SampledFrom([]rune("a\"\\\n\x00{}:,é"))).Draw(t, "value")
		var got []string
		text := render(`[{{range until 2}}"{{$.v}}", {{end}}"end"]`, value)
		if err := json.Unmarshal([]byte(text), &got); err != nil || len(got) != 3 ||
			got[0] != value && !strings.Contains(value, `\`) {
			t.Fatalf("got %s: %v", text, err)
		}
	})
}
