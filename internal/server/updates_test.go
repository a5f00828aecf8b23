package server_test

import (
	"bytes"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/manifest"
)

// secret returns a Secret of the control namespace as JSON, with its values in plain text.
func (r *rig) secret(name string) string {
	o := r.Get(r.t, "v1", "Secret", r.control, name)
	for key := range o.Map("data") {
		value, err := base64.StdEncoding.DecodeString(o.String("data", key))
		check(r.t, err)
		o.Set(string(value), "data", key)
	}
	return r.plain(o)
}

// plain returns an object as JSON without its escapes.
func (r *rig) plain(o manifest.Object) string {
	o.Delete("metadata", "managedFields")
	data, err := o.JSON()
	check(r.t, err)
	return strings.ReplaceAll(string(data), `\`, "")
}

// holds checks that a text holds each of some others, or after a "!" that it does not.
func (r *rig) holds(text string, parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if part, absent := strings.CutPrefix(r.fill(part), "!"); strings.Contains(text, part) == absent {
			r.t.Errorf("%s is there: %t, in %s", part, absent, text)
		}
	}
}

func TestRepositoryUpdatesKeepWhatTheyDoNotKnow(t *testing.T) {
	r := start(t)
	r.repo.RequireAuth("deploy", "canary-right")
	r.Apply(t, r.control, r.fill(`
apiVersion: v1
kind: Secret
metadata:
  name: own
  labels: {argocd.argoproj.io/secret-type: repository, team: web}
  annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}"}
stringData: {url: $REPO, username: deploy, password: canary-right, name: old, enableLfs: "true\n",
  note: canary-kept, repo: $REPO/elsewhere, Project: other}
---
apiVersion: v1
kind: Secret
metadata: {name: shared, labels: {argocd.argoproj.io/secret-type: repo-creds}}
stringData: {url: $REPO/group, githubAppID: "7", githubAppPrivateKey: canary-key, insecure: "true", enableLfs: "true",
  azureServicePrincipalTenantId: home, note: canary-kept}`))
	repo, template := "repositories/"+url.QueryEscape(r.repo.URL), "repocreds/"+url.QueryEscape(r.repo.URL+"/group")
	read := r.until("GET "+repo, `"repo":"$REPO"`, `"enableLfs":true`)
	r.until("GET repocreds", "/group")
	unknown := []string{
		`"note":"canary-kept"`, `"repo":"$REPO/elsewhere"`, `"Project":"other"`, `"team":"web"`, "last-applied",
		`"url":"$REPO"`, `!"project"`,
	}
	r.ok("PUT "+repo, strings.Replace(read, `"name":"old",`, "", 1))
	r.holds(r.secret("own"), append(unknown, `"password":"canary-right"`, `"enableLfs":"true"`, `!"name":"old"`)...)
	r.repo.RequireAuth("other", "canary-new")
	r.ok("POST repositories?upsert=true", `{"repo":"$REPO","username":"other","password":"canary-new"}`)
	r.holds(r.secret("own"), append(unknown, "!canary-right", "!enableLfs")...)

	unsaid := []string{`"note":"canary-kept"`, `"insecure":"true"`, `"enableLfs":"true"`}
	r.ok("PUT "+template, `{"type":"helm"}`)
	r.holds(r.secret("shared"), append(unsaid, `"type":"helm"`, "canary-key", `"githubAppID":"7"`, `TenantID":"home"`)...)
	r.expect(http.StatusBadRequest, r.admin, "PUT "+template, `{"proxy":"`+r.url+`"}`, "give the credentials again")
	r.ok("POST repocreds?upsert=true", `{"url":"$REPO/group","password":"canary-new"}`)
	r.holds(r.secret("shared"), append(unsaid, "!canary-key", "!githubAppID", "!Tenant")...)
}

func TestClusterUpdatesKeepWhatTheyDoNotKnow(t *testing.T) {
	r := start(t)
	remote := r.remoteCluster()
	token := parse[api.Cluster](t, remote).Config.BearerToken
	const secret = `
apiVersion: v1
kind: Secret
metadata:
  name: %s
  labels: {argocd.argoproj.io/secret-type: cluster, region: eu}
  annotations: {managed-by: terraform, copy: '{"config": "canary"}', owner: web,
    kubectl.kubernetes.io/last-applied-configuration: '{}'}
stringData:
  server: %s
  name: %[1]s
  project: %[3]q
  note: canary-kept
  config: '{"BearerToken":"%s","Password":"canary-old","later":"canary-1","tlsClientConfig":{"insecure":true,"pin":2}}'`
	server := parse[api.Cluster](t, remote).Server
	r.Apply(t, r.control, fmt.Sprintf(secret, "another", server, "default", token))
	r.Apply(t, r.control, fmt.Sprintf(secret, "remote", server, "", token))
	r.until("GET clusters", "another", "remote")
	const path = "clusters/remote?id.type=name"
	unknown := []string{
		`"note":"canary-kept"`, `"later":"canary-1"`, `"pin":2`, `"managed-by":"terraform"`, `"copy":`, "last-applied", token,
	}
	described := append([]string{`"region":"eu"`, `"owner":"web"`}, unknown...)

	r.ok("PUT "+path, strings.Replace(r.ok("GET "+path, ""), "{", `{"shard":3,`, 1))
	r.holds(r.secret("remote"), append(described, `"shard":"3"`, "canary-old")...)
	r.ok("POST clusters/remote/invalidate-cache?id.type=name", "")
	r.ok("PUT "+path, `{"name":"remote"}`)
	r.holds(r.secret("remote"), append(described, "!shard")...)
	r.ok("POST clusters?upsert=true", strings.Replace(remote, "{", `{"labels":{"tier":"edge"},`, 1))
	r.holds(r.secret("remote"), append(described, `"tier":"edge"`, "!canary-old", "!BearerToken")...)
	r.holds(r.secret("another"), "canary-old", `"project":"default"`)
	r.ok("PUT "+path, `{"name":"remote","labels":{},"annotations":{}}`)
	r.holds(r.secret("remote"), append(unknown, "!region", "!owner")...)
}

func TestResourceUpdatesKeepWhatTheyDoNotKnow(t *testing.T) {
	r := start(t)
	const version = "argoproj.io/v1alpha1"
	stored := func(kind, name string) string { return r.plain(r.Get(t, version, kind, r.control, name)) }
	r.ok("POST applications", application("shop", "default", "shop", ""))
	r.Patch(t, version, "Application", r.control, "shop", "test", `{
		"metadata":{"finalizers":["example.com/audit","resources-finalizer.argocd.argoproj.io"],
			"annotations":{"kubectl.kubernetes.io/last-applied-configuration":"{\"manifests\":[\"canary\"]}"}},
		"spec":{"destination":{"zone":"a"},"syncPolicy":{"retry":{"limit":1,"jitter":true}},
			"ignoreDifferences":[{"kind":"Job","cel":"x"},{"kind":"Pod","cel":"y"}],
			"source":{"helm":{"valuesObject":{"gone":1,"kept":2}}}}}`)
	read := strings.NewReplacer(`{"kind":"Job"},`, "", `"limit":1`, `"limit":2`, `"gone":1,`, "").
		Replace(r.ok("GET applications/shop", ""))
	r.ok("PUT applications/shop?validate=false", read)
	r.ok("PATCH applications/shop", `{"patchType":"merge","patch":"{\"metadata\":{\"labels\":{\"a\":\"b\"}}}"}`)
	r.holds(r.plain(r.Get(t, version, "Application", r.control, "shop").Map("spec")), `"zone":"a"`,
		`{"jitter":true,"limit":2}`, `"ignoreDifferences":[{"cel":"y","kind":"Pod"}]`, "!gone")
	r.ok("POST applications?upsert=true", application("shop", "default", "shop", ""))
	r.holds(stored("Application", "shop"), `"zone":"a"`, "!jitter", `"finalizers":["example.com/audit"]`, canary)

	r.Patch(t, version, "AppProject", r.control, "default", "test", `{"spec":{"orphanedResources":{"every":"1h"},
		"destinations":[{"server":"*","namespace":"*","zone":"a"}]}}`)
	r.ok("PUT projects/default",
		`{"project":`+strings.Replace(r.ok("GET projects/default", ""), `"spec":{`, `"spec":{"description":"new",`, 1)+`}`)
	r.holds(stored("AppProject", "default"), `"description":"new"`, `"every":"1h"`, `"zone":"a"`)

	r.ok("POST applicationsets", shopSet)
	r.Patch(t, version, "ApplicationSet", r.control, "fleet", "test", `{"spec":{"syncPolicy":{"grace":"1h"}}}`)
	r.ok("POST applicationsets?upsert=true", strings.Replace(shopSet, `"spec":{`, `"spec":{"goTemplate":true,`, 1))
	r.holds(stored("ApplicationSet", "fleet"), `"goTemplate":true`, `"grace":"1h"`)
}

func hostKey(fill byte) string {
	return base64.StdEncoding.EncodeToString(
		append([]byte("\x00\x00\x00\x0bssh-ed25519\x00\x00\x00\x20"), bytes.Repeat([]byte{fill}, 32)...))
}

func hostKeyItem(fill byte) string {
	return `{"serverName":"git.example","certType":"ssh","certSubType":"ssh-ed25519","certData":"` +
		base64.StdEncoding.EncodeToString([]byte(hostKey(fill))) + `"}`
}

func TestARevokedHostKeyStaysRevoked(t *testing.T) {
	r := start(t)
	revocation := "@revoked git.example ssh-ed25519 " + hostKey(1)
	r.configure(argo.KnownHostsConfigMap, files{"ssh_known_hosts": revocation})
	r.ok("POST certificates?upsert=true", `{"items":[`+hostKeyItem(2)+`]}`)
	r.holds(r.plain(r.Get(t, "v1", "ConfigMap", r.control, argo.KnownHostsConfigMap)), revocation, hostKey(2))
}

func TestAChangeThatFailsHalfwayIsLogged(t *testing.T) {
	r := start(t)
	r.configure(argo.SettingsConfigMap, files{"resource.customizations.actions.ConfigMap": `
definitions:
  - name: split
    action.lua: |
      local half = {apiVersion = "v1", kind = "ConfigMap",
        metadata = {name = "half", namespace = obj.metadata.namespace}}
      obj.data["no key"] = "canary"
      return {{operation = "create", resource = half}, {operation = "patch", resource = obj}}`})
	r.deployShop()
	user := "user-" + r.control
	token := r.account(user, "g, "+user+", role:admin")
	lines := func() (own []string) {
		for line := range strings.Lines(logged.String()) {
			if _, text, _ := strings.Cut(strings.TrimSpace(line), " msg="); strings.Contains(text, "user="+user) {
				own = append(own, strings.Replace(text, " user="+user, "", 1))
			}
		}
		return own
	}
	r.expect(http.StatusBadRequest, token, "DELETE applications/shop/operation", "")
	r.expect(http.StatusBadRequest, token, "POST applications/shop/resource/actions"+configMap, `"split"`)
	if r.Get(t, "v1", "ConfigMap", r.target, "half") == nil {
		t.Error("the action has not got halfway")
	}

	site := httptest.NewTLSServer(nil)
	site.Close()
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: site.Certificate().Raw})
	r.configure(argo.TLSCertsConfigMap, files{})
	r.Patch(t, "v1", "ConfigMap", r.control, argo.TLSCertsConfigMap, "test", `{"immutable":true}`)
	r.expect(http.StatusBadRequest, token, "POST certificates", `{"items":[`+hostKeyItem(1)+
		`,{"serverName":"git.example","certType":"https","certData":"`+base64.StdEncoding.EncodeToString(certificate)+`"}]}`)

	want := []string{
		`"a change by a user has failed" change="ran action split on resource /ConfigMap/settings" kind=Application ` +
			`name=` + r.control + `/shop status=400`,
		`"changed by a user" change=created kind="ssh certificate" name=git.example`,
		`"a change by a user has failed" change=created kind="https certificate" name=git.example status=400`,
	}
	if got := lines(); !slices.Equal(got, want) {
		t.Errorf("the log has\n%q, want\n%q", got, want)
	}
}

func TestAFaultySpecStaysInItsProject(t *testing.T) {
	r := start(t)
	r.ok("POST projects", `{"project":{"metadata":{"name":"team"},"spec":{`+openProject+`}}}`)
	r.ok("POST applications", application("shop", "team", "shop", `,"syncPolicy":{"retry":{"limit":3}}`))
	r.ok("POST applicationsets", strings.Replace(shopSet, "default", "team", 1))
	member := r.account("member", "p, member, *, *, team/*, allow")
	stranger := r.account("stranger", "p, stranger, *, *, default/*, allow")
	const version = "argoproj.io/v1alpha1"
	r.Patch(t, version, "Application", r.control, "shop", "test", `{"spec":{"info":"wrong"}}`)
	r.Patch(t, version, "ApplicationSet", r.control, "fleet", "test", `{"spec":{"generators":[{"list":"wrong"}]}}`)
	for _, path := range []string{"applications/shop", "applicationsets/fleet"} {
		r.expect(http.StatusForbidden, stranger, "GET "+path, "")
		r.expect(http.StatusForbidden, stranger, "DELETE "+path, "")
		r.expect(http.StatusOK, member, "GET "+path, "")
	}
	r.expect(http.StatusOK, member, "PUT applications/shop", r.ok("GET applications/shop", ""))
	r.holds(r.plain(r.Get(t, version, "Application", r.control, "shop").Map("spec")), `"limit":3`, "!wrong")
}
