package controller_test

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"
)

func TestAnUnchangedRenderIsUsedAgain(t *testing.T) {
	a := start(t, automated, configMap("c", "one"))
	a.Expect("sync=Synced", "phase=Succeeded")
	for range 3 {
		a.Refresh()
		wantNone(t, a.Refresh(), "Error=")
		a.Expect("revision=" + a.Push(files{"elsewhere/README": "text"}))
	}
	push(a, configMap("c", "two"))
	wantValue(t, a, "c", "two")
	wantNone(t, a.Refresh(), "Error=")
}

func TestWhatOthersKeepInTheControlNamespaceCostsNoPass(t *testing.T) {
	a := start(t, "", configMap("c", "one"))
	a.Expect("sync=OutOfSync")
	passes := func() int {
		count, _ := strconv.Atoi(regexp.MustCompile(`argocd_app_reconcile_count.* (\d+)`).FindStringSubmatch(a.Metrics())[1])
		return count
	}
	const edits = 30
	a.Refresh()
	before := passes()
	for i := range edits {
		a.Apply(t, a.Control, configMap("leader", fmt.Sprint("term", i)))
		a.Metrics() // so that the edits do not merge into one burst
	}
	a.Refresh()
	if got := passes() - before; got > edits/3 {
		t.Errorf("%d edits of a ConfigMap that is no setting have cost %d passes", edits, got)
	}
}
