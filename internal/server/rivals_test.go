package server_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
)

// Each round of a conflict has a winner, so this many rivals all get through, however their requests are timed.
const rivals = 6

func TestRivalWritesAllArrive(t *testing.T) {
	r := start(t)
	r.configure("argocd-cm", files{"accounts.ci": "apiKey"})
	r.until("GET account/ci", "apiKey")
	r.Patch(t, argoVersion, "AppProject", r.control, "default", "test", `{"spec":{"roles":[{"name":"ci"}]}}`)
	// The controller is a rival too for the set, whose first requests also race to make it.
	for _, tc := range []struct {
		line, body, read string
		rivals           int
	}{
		{"POST account/ci/token", `{"id":"$ID"}`, "GET account/ci", rivals},
		{"POST projects/default/roles/ci/token", `{"id":"$ID"}`, "GET projects/default", rivals},
		{"POST applicationsets?upsert=true",
			strings.Replace(shopSet, `"metadata":{`, `"metadata":{"labels":{"$ID":""},`, 1),
			"GET applicationsets/fleet", rivals / 2},
	} {
		var running sync.WaitGroup
		var ids []string
		for i := range tc.rivals {
			id := fmt.Sprint("rival-", i)
			ids = append(ids, id)
			running.Go(func() {
				status, answer := r.send(r.admin, tc.line, strings.Replace(tc.body, "$ID", id, 1))
				if status != http.StatusOK {
					t.Errorf("%s: status %d: %s", tc.line, status, answer)
				}
			})
		}
		if running.Wait(); !t.Failed() {
			r.until(tc.read, ids...)
		}
	}
}
