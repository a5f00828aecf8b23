package appset

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/destination"
	"github.com/plumbcd/plumb/internal/source"
)

func TestOnlyItsOwnSettingsSendASetToItsHost(t *testing.T) {
	r := newRig(t)
	var calls atomic.Int32
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if calls.Add(1); request.Header.Get("Authorization") != "Bearer fresh" {
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		fmt.Fprint(w, "[]")
	}))
	defer host.Close()
	set, err := argo.DecodeApplicationSet(fmt.Appendf(nil, `{"spec": {"generators": [{"pullRequest": {"github":
		{"api": %q, "owner": "o", "repo": "r", "tokenRef": {"secretName": "token", "key": "v"}}}}]}}`, host.URL))
	if err != nil {
		t.Fatal(err)
	}
	p := &pass{Controller: r.Controller, set: set, memory: &memory{}}
	for i, step := range []struct {
		token string
		calls int32
	}{{"spent", 1}, {"spent", 1}, {"fresh", 2}, {"fresh", 2}} {
		other := argo.Config{Data: map[string]string{"server.other": fmt.Sprint(i)}}
		in := &argo.Installation{
			Secrets:    map[string]argo.Config{"token": {Data: map[string]string{"v": step.token}}, "other": other},
			ConfigMaps: map[string]argo.Config{argo.ParamsConfigMap: other},
		}
		p.settings = &settings{in, destination.Parse(in, nil)}
		if g := p.generation(t.Context()); calls.Load() != step.calls || (g.err == nil) != (step.token == "fresh") {
			t.Fatalf("step %d: got %d calls and the error %v, want %d calls", i, calls.Load(), g.err, step.calls)
		}
	}
}

func TestATemplatedProjectGetsNoProjectsCredentials(t *testing.T) {
	r := newRig(t)
	var loggedIn atomic.Bool
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		loggedIn.Store(request.Header.Get("Authorization") != "")
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer host.Close()
	in := &argo.Installation{Secrets: map[string]argo.Config{"repo": {
		Labels: map[string]string{argo.SecretTypeLabel: "repository"},
		Data:   map[string]string{"url": host.URL + "/r", "project": "default", "password": "hunter2"},
	}}}
	r.sources.Configure(in)
	set := &argo.ApplicationSet{Meta: argo.Meta{Namespace: r.namespace}}
	in.Namespace = r.namespace
	for project, want := range map[string]bool{"": false, "default": true} {
		_, err := r.inputs(set, in).Tree(t.Context(), source.Ref{URL: host.URL + "/r", Project: project})
		if loggedIn.Load() != want {
			t.Errorf("project %q: logged in is %v, with the error %v", project, !want, err)
		}
	}
}

func TestARateLimitIsWaitedOut(t *testing.T) {
	r := newRig(t)
	var calls atomic.Int32
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer host.Close()
	set, err := argo.DecodeApplicationSet(fmt.Appendf(nil, `{"spec": {"generators": [{"clusters": {}},
		{"pullRequest": {"github": {"api": %q, "owner": "o", "repo": "r"}}}]}}`, host.URL))
	if err != nil {
		t.Fatal(err)
	}
	p := &pass{Controller: r.Controller, set: set, memory: &memory{}}
	install := func(in *argo.Installation) { p.settings = &settings{in, destination.Parse(in, nil)} }
	for _, step := range []struct {
		name   string
		change func()
		calls  int32
	}{
		{"the start", func() { install(&argo.Installation{}) }, 1},
		{"a push", func() { p.pushed.Store(true) }, 1},
		{"a new cluster", func() {
			install(&argo.Installation{Secrets: map[string]argo.Config{"far": {
				Labels: map[string]string{argo.SecretTypeLabel: "cluster"},
				Data:   map[string]string{"name": "far", "server": "https://far.example"},
			}}})
		}, 1},
		{"the limit's end", func() { p.generated.Load().retryAt = time.Now() }, 2},
		{"a new spec", func() { set.Meta.Generation++ }, 3},
		{"a refresh", func() { set.Meta.Annotations = map[string]string{refreshAnnotation: "true"} }, 4},
	} {
		step.change()
		if p.generation(t.Context()); calls.Load() != step.calls || time.Until(p.due) < 30*time.Minute {
			t.Fatalf("after %s: got %d calls, want %d; the next is at %v", step.name, calls.Load(), step.calls, p.due)
		}
	}
}
