package controller_test

import "testing"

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
