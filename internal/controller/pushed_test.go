package controller

import (
	"testing"

	"github.com/plumbcd/plumb/internal/argo"
)

func TestAPushNamesTheSourcesThatGoFirst(t *testing.T) {
	changed := withFolders([]string{"apps/shop/values.yaml"})
	values := func(file string) argo.Source {
		return argo.Source{Path: "chart", Helm: &argo.Helm{ValueFiles: []string{file}}}
	}
	for _, s := range []argo.Source{
		{Path: "apps/shop/"}, {Path: "."}, values("/apps/shop/values.yaml"), values("../apps/shop/values.yaml"),
		values("$config/apps/shop/values.yaml"),
	} {
		if !changed.touch(s) {
			t.Errorf("%+v %+v does not go first", s, s.Helm)
		}
	}
	for _, s := range []argo.Source{{Path: "apps/sho"}, {Ref: "config"}, values("values.yaml")} {
		if changed.touch(s) {
			t.Errorf("%+v %+v goes first", s, s.Helm)
		}
	}
}
