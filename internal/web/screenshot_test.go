package web_test

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

var screenshot = flag.String("screenshot", "", "write a picture of an application's page to this `file`")

func service(name string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %[1]s}, "+
		"spec: {selector: {app: %[1]s}, ports: [{port: 80}]}}", name)
}

// application applies an Application for the folder and the namespace of its name, with more members of its spec.
func (s *site) application(name, more string) {
	s.Apply(
		s.t,
		s.Control,
		fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: %[1]s}, spec: {
  project: default, source: {repoURL: %[2]q, path: %[1]s, targetRevision: main},
  destination: {name: in-cluster, namespace: %[1]s}, %[3]s}}`, name, s.Repo.URL, more),
	)
}

// storefront deploys a shop, and then lets somebody change it by hand.
func (s *site) storefront() {
	s.commit("Raise the cache's time to live", files{
		"storefront/web.yaml": deployment(
			"web",
			"registry.example/web:2.4.1",
			3,
		),
		"storefront/web-service.yaml": service("web"),
		"storefront/api.yaml": deployment(
			"api",
			"registry.example/api:1.9.0",
			2,
		),
		"storefront/api-service.yaml": service("api"),
		"storefront/settings.yaml":    configMap("settings", "production"),
	})
	s.application("storefront", "syncPolicy: {automated: {prune: true}, syncOptions: [CreateNamespace=true]}")
	s.until("/applications?sync=Synced&health=Healthy&search=storefront", "1–1 of 1")
	s.Patch(s.t, "apps/v1", "Deployment", "storefront", "api", "kubectl-edit", `{"spec":{"replicas":3}}`)
	s.until("/applications?sync=OutOfSync&health=Healthy&search=storefront", "1–1 of 1")
}

func (b *tab) photograph(file, scheme string) {
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	check(b.t, err)
	picture, err := run(b, chromedp.CaptureScreenshot())
	check(b.t, err)
	check(b.t, os.WriteFile(file, picture, 0o644))
}

// TestScreenshot takes the README's picture: see `make screenshot`.
func TestScreenshot(t *testing.T) {
	if *screenshot == "" {
		t.Skip("it runs only with -screenshot")
	} else if findBrowser() == "" {
		t.Fatal("the screenshot needs Chromium")
	}
	s := newSite(t, "")
	s.storefront()
	b := s.newTab()
	b.do(chromedp.EmulateViewport(1320, 990, chromedp.EmulateScale(1.5)))
	b.logIn("admin", s.password, "/applications/storefront")
	b.sees("#overview", "Healthy", "kubectl-edit")
	b.photograph(*screenshot, "light")
}
