package server_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/plumbcd/plumb/internal/argo"
)

const argoVersion = "argoproj.io/v1alpha1"

func encoded(t *testing.T, value any) string {
	data, err := json.Marshal(value)
	check(t, err)
	return string(data)
}

// part returns a part of a stored object as JSON.
func (r *rig) part(kind, name, part string) string {
	return r.plain(r.Get(r.t, argoVersion, kind, r.control, name).Map(part))
}

// edited returns the answer to a request with pairs of texts replaced, each of which must be there.
func (r *rig) edited(line string, pairs ...string) string {
	r.t.Helper()
	text := r.ok(line, "")
	for i := 0; i < len(pairs); i += 2 {
		r.holds(text, pairs[i])
		text = strings.Replace(text, pairs[i], pairs[i+1], 1)
	}
	return text
}

func TestAnEditedSourceKeepsItsUnknownFields(t *testing.T) {
	r := start(t)
	r.ok("POST applications", application("shop", "default", "shop", ""))
	r.Patch(t, argoVersion, "Application", r.control, "shop", "test", `{"spec":{
		"ignoreDifferences":[{"kind":"Job","jsonPointers":["/a"],"cel":"x"},{"kind":"Pod","cel":"y"}],
		"source":{"helm":{"parameters":[{"name":"a","value":"1","as":"int"},{"name":"b","value":"2"}]}}}}`)
	const put = "PUT applications/shop?validate=false"
	r.ok(put, r.edited("GET applications/shop", `"a","value":"1"`, `"a","value":"2"`, `"b","value":"2"`,
		`"b","value":"1"`, `["/a"]`, `["/b"]`, `{"kind":"Pod"}`, `{"kind":"Secret"}`))
	const parameters = `[{"as":"int","name":"a","value":"2"},{"name":"b","value":"1"}]`
	r.holds(r.part("Application", "shop", "spec"), parameters,
		`[{"cel":"x","jsonPointers":["/b"],"kind":"Job"},{"kind":"Secret"}]`)

	spec := parse[argo.Application](t, r.ok("GET applications/shop", "")).Spec
	for _, edit := range []func(){
		func() { spec.Source, spec.Sources = nil, []argo.Source{{RepoURL: r.repo.URL}, *spec.Source} },
		func() { spec.Sources[1].TargetRevision = "main" },
		func() { spec.Source, spec.Sources = &spec.Sources[1], nil },
	} {
		edit()
		r.ok("PUT applications/shop/spec?validate=false", encoded(t, spec))
		r.holds(r.part("Application", "shop", "spec"), parameters)
	}

	// A patch says exactly what it changes, known or not.
	r.ok("PATCH applications/shop", encoded(t, map[string]string{"patch": `[
		{"op":"replace","path":"/spec/ignoreDifferences/0/cel","value":"z"},
		{"op":"replace","path":"/spec/source/helm/parameters/0/name","value":"c"},
		{"op":"replace","path":"/spec/source/helm/parameters/0/value","value":"3"},
		{"op":"move","from":"/spec/source/helm","path":"/spec/source/later"}]`}))
	r.holds(r.part("Application", "shop", "spec"), `"cel":"z"`, `{"as":"int","name":"c","value":"3"}`)
}

func TestAnEditedProjectKeepsItsUnknownFields(t *testing.T) {
	r := start(t)
	const token = `{"iat":1,"id":"old","scope":"read"}`
	r.Patch(t, argoVersion, "AppProject", r.control, "default", "test", `{"spec":{
		"destinations":[{"server":"*","namespace":"web","zone":"a"},{"server":"*","namespace":"db","zone":"b"}],
		"syncWindows":[{"kind":"deny","schedule":"0 0 1 1 *","duration":"1h","clusters":["x"],"holiday":true}],
		"roles":[{"name":"ci","jwtTokens":[`+token+`]},{"name":"cd","jwtTokens":[`+token+`]}]},
		"status":{"jwtTokensByRole":{"ci":{"items":[`+token+`]},"cd":{"items":[`+token+`]}}}}`)
	tokensStay := func() {
		t.Helper()
		for _, part := range []string{"spec", "status"} {
			if text := r.part("AppProject", "default", part); strings.Count(text, token) != 2 {
				t.Errorf("a token has changed in the %s: %s", part, text)
			}
		}
	}
	r.ok("PUT projects/default", `{"project":`+r.edited("GET projects/default", `{"server":"*","namespace":"web"},`, "",
		`{"server":"*","namespace":"db"}`, `{"server":"https://db.example","namespace":"db"}`, `"1h"`, `"2h"`,
		`"name":"ci"`, `"name":"ci","description":"new"`)+`}`)
	r.holds(r.part("AppProject", "default", "spec"), `"holiday":true`,
		`"destinations":[{"namespace":"db","server":"https://db.example","zone":"b"}]`)
	tokensStay()
	r.ok("POST projects/default/roles/ci/token", `{"id":"new"}`)
	tokensStay()
	r.ok("DELETE projects/default/roles/ci/token/0?id=new", "")
	tokensStay()
	r.holds(r.part("AppProject", "default", "spec")+r.part("AppProject", "default", "status"), `!"id":"new"`)
}

func TestAnAccountsTokensKeepTheirUnknownFields(t *testing.T) {
	r := start(t)
	r.configure(argo.SettingsConfigMap, files{"accounts.ci": "apiKey"})
	const kept = `{"hash":"canary","iat":1,"id":"kept"}`
	r.Patch(t, "v1", "Secret", r.control, argo.MainSecret, "test",
		fmt.Sprintf(`{"stringData":{"accounts.ci.tokens":%q}}`, `[{"id":"gone","iat":1,"scope":"read"},`+kept+`]`))
	r.until("GET account/ci", "apiKey", "kept")
	r.ok("POST account/ci/token", `{"id":"new"}`)
	r.holds(r.secret(argo.MainSecret), kept, `"scope":"read"`, `"id":"new"`)
	r.ok("DELETE account/ci/token/gone", "")
	r.holds(r.secret(argo.MainSecret), kept, "!scope", `"id":"new"`)
}
