package web_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/kube"
)

// measure asks for a page over HTTP, and reports its size before compression.
func (s *site) measure(b *testing.B, target string) {
	size := 0
	for b.Loop() {
		status, body := s.send(target, nil)
		if size = len(body); status != http.StatusOK {
			b.Fatalf("%s: status %d", target, status)
		}
	}
	b.ReportMetric(float64(size)/1000, "KB")
}

// fleet makes Applications that the controller skips, in 100 projects. One in twenty needs attention.
func (s *site) fleet(size int) {
	var group errgroup.Group
	group.SetLimit(8)
	for i := range size {
		body := fmt.Appendf(
			nil,
			`{"apiVersion":"argoproj.io/v1alpha1","kind":"Application",
			"metadata":{"name":"service-%d","annotations":{%q:"true"}},
			"spec":{"project":"team-%d","source":{"repoURL":%q,"path":"apps/%[1]d"},
				"destination":{"name":"in-cluster","namespace":"n"}},
			"status":{"sync":{"status":%[5]q,"revision":%[6]q},"health":{"status":"Healthy"}}}`,
			i,
			argo.SkipReconcileAnnotation,
			i%100,
			s.Repo.URL,
			[]string{"OutOfSync", "Synced"}[min(i%20, 1)],
			strings.Repeat("a", 40),
		)
		group.Go(func() error {
			_, err := s.Client.Call(
				s.t.Context(),
				argo.Applications,
				s.Control,
				"",
				kube.Request{Method: http.MethodPost, Body: body},
			)
			return err
		})
	}
	check(s.t, group.Wait())
	s.until("/applications", fmt.Sprint("1–50 of ", size))
}

// BenchmarkList asks for the list of 5,000 Applications.
func BenchmarkList(b *testing.B) {
	s := newSite(b, "")
	s.fleet(5000)
	for _, query := range []string{"sort=attention", "search=service-4"} {
		b.Run(query, func(b *testing.B) { s.measure(b, "/applications?"+query) })
	}
}

// BenchmarkApplication asks for the page of an Application that has 2,000 objects.
func BenchmarkApplication(b *testing.B) {
	s := newSite(b, "")
	documents := make([]string, 2000)
	for i := range documents {
		documents[i] = configMap(fmt.Sprint("settings-", i), "calm")
	}
	s.measure(b, s.home(s.deploy("", files{"app/all.yaml": strings.Join(documents, "---\n")})))
}
