package server_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/testenv"
)

func TestAFollowedLogEndsWithItsGrounds(t *testing.T) {
	r := start(t)
	r.deployShop()
	r.ok("POST projects", `{"project":{"metadata":{"name":"other"},"spec":{`+openProject+`}}}`)
	const mayGet, mayRead = "p, viewer, applications, get, default/*, allow\n", "p, viewer, logs, get, default/*, allow"
	const denied = `{"error":{"grpc_code":7,`
	viewer, line := r.account("viewer", mayGet+mayRead), "GET applications/shop/pods/"+r.pods()[0]+"/logs?follow=true"
	follow := func(token string) *feed {
		testenv.Eventually(t, func() error {
			if status, answer := r.send(token, line, ""); status != http.StatusOK {
				return fmt.Errorf("%d %s", status, answer)
			}
			return nil
		})
		log := r.follow(r.request(token, line+"&container=endless", ""))
		log.await("ready in endless")
		return log
	}
	patch := func(kind, name, spec string) {
		r.Patch(t, "argoproj.io/v1alpha1", kind, r.control, name, "test", `{"spec":`+spec+`}`)
	}

	log := follow(viewer)
	r.configure(argo.RBACConfigMap, files{"policy.viewer.csv": mayGet})
	log.await(denied)
	r.configure(argo.RBACConfigMap, files{"policy.viewer.csv": mayGet + mayRead})

	log = follow(parse[api.Token](t, r.ok("POST account/viewer/token", `{"id":"brief"}`)).Token)
	r.ok("DELETE account/viewer/token/brief", "")
	log.await(`{"error":{"grpc_code":16,`)

	log, admins := follow(viewer), follow(r.admin)
	tree := r.follow(r.request(viewer, "GET stream/applications/shop/resource-tree", ""))
	patch("Application", "shop", `{"project":"other"}`)
	log.await(denied)
	tree.await(denied)
	admins.await("has moved to another project")

	log = follow(r.admin)
	patch("AppProject", "other", `{"namespaceResourceBlacklist":[{"group":"","kind":"Pod"}]}`)
	log.await(denied)
	patch("AppProject", "other", `{"namespaceResourceBlacklist":null}`)

	log = follow(r.admin)
	r.ok("DELETE applications/shop?cascade=false", "")
	log.await(denied)
}

func TestAWatchOfSetsFollowsChangesAndRights(t *testing.T) {
	r := start(t)
	r.ok("POST applicationsets", shopSet)
	const mayGet = "p, viewer, applicationsets, get, default/*, allow"
	sets := r.follow(r.request(r.account("viewer", mayGet), "GET stream/applicationsets", ""))
	sets.await(api.Added, "fleet")
	r.Patch(t, "argoproj.io/v1alpha1", "ApplicationSet", r.control, "fleet", "test", `{"metadata":{"labels":{"a":"b"}}}`)
	sets.await(api.Modified, `"a":"b"`)
	r.configure(argo.RBACConfigMap, files{"policy.viewer.csv": ""})
	sets.await(api.Deleted, "fleet")
	r.configure(argo.RBACConfigMap, files{"policy.viewer.csv": mayGet})
	sets.await(api.Added, "fleet")
	r.ok("DELETE applicationsets/fleet", "")
	sets.await(api.Deleted, "fleet")
}
