package server_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/server"
	"github.com/plumbcd/plumb/internal/service"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/kube"
)

// BenchmarkListPage asks for 50 of 5,000 Applications of ten objects each, with the token of a user to whom all of
// 500 rules apply.
func BenchmarkListPage(b *testing.B) {
	const apps, projects, rules = 5000, 100, 500
	cluster := testenv.Shared(b)
	r := &rig{Cluster: cluster, t: b, control: cluster.Install(b)}
	var policy strings.Builder
	for i := range rules {
		fmt.Fprintf(&policy, "p, role:wide, applications, get, team-%d/app-*%d, allow\n", i%projects, i%10+i/projects*10)
	}
	r.configure(argo.RBACConfigMap, files{"policy.csv": policy.String() + "g, kim, role:wide\n" +
		"p, kim, applications, get, team-*/app-*, allow"})
	r.configure(argo.SettingsConfigMap, files{"accounts.kim": "apiKey"})
	objects := strings.Repeat(`,{"group":"apps","version":"v1","kind":"Deployment","namespace":"n","name":"web","status":"Synced"}`, 10)
	var group errgroup.Group
	group.SetLimit(8)
	for i := range apps {
		body := fmt.Appendf(nil, `{"apiVersion":"argoproj.io/v1alpha1","kind":"Application","metadata":{"name":"app-%d"},
			"spec":{"project":"team-%d","source":{"repoURL":"https://git.example/fleet","path":"apps/%[1]d"},
			"destination":{"name":"in-cluster","namespace":"n"}},
			"status":{"sync":{"status":%[3]q},"health":{"status":"Healthy"},"resources":[%[4]s]}}`,
			i, i%projects, []string{"OutOfSync", "Synced"}[min(i%20, 1)], objects[1:])
		group.Go(func() error {
			_, err := cluster.Client.Call(b.Context(), argo.Applications, r.control, "",
				kube.Request{Method: http.MethodPost, Body: body})
			return err
		})
	}
	check(b, group.Wait())
	resources, err := store.Open(b.Context(), cluster.Client, r.control)
	check(b, err)
	control := access.New(resources)
	check(b, control.Initialize(b.Context(), false))
	token, err := control.CreateToken(b.Context(), access.Core("setup"), "kim", "", 0)
	check(b, err)
	handler := server.New(service.New(b.Context(), &appstate.Loader{Store: resources}, control), server.Options{})
	for _, query := range []string{"sort=name", "sort=attention", "search=app-"} {
		b.Run(query, func(b *testing.B) {
			request := httptest.NewRequest(http.MethodGet, "/api/v1/applications?limit=50&offset=100&"+query, nil)
			request.Header.Set("Authorization", "Bearer "+token)
			b.ReportAllocs()
			for b.Loop() {
				answer := httptest.NewRecorder()
				if handler.ServeHTTP(answer, request); !strings.Contains(answer.Body.String(), `"total":5000`) {
					b.Fatalf("%.300s", answer.Body)
				}
			}
		})
	}
}
