package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestHealthCommand(t *testing.T) {
	dir := t.TempDir()
	settings := filepath.Join(dir, "settings.yaml")
	err := os.WriteFile(settings, []byte(`{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm}, data: {
  resource.customizations.health.Secret: 'return {status = "Suspended", message = "two\nlines"}',
  resource.customizations.health.Pod: 'error("broken", 0)'}}`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	const service, secret = "{apiVersion: v1, kind: Service, metadata: {name: a}}", "{apiVersion: v1, kind: Secret}"
	for _, tc := range []struct{ input, flag, want, fault string }{
		{input: service, want: "Healthy\n"},
		{input: secret, want: "None\n"},
		{input: secret, flag: "--settings=" + settings, want: "Suspended two lines\n"},
		{input: "{apiVersion: v1, kind: List, items: [" + service + ", " + secret + "]}",
			want: "Healthy Service a\nNone Secret\n"},
		{input: "{apiVersion: v1, kind: Pod}", flag: "--settings=" + settings,
			want: "Unknown resource.customizations.health.Pod: broken\n", fault: "broken"},
		{input: "a: b", fault: "needs apiVersion and kind"},
		{input: "", fault: "has no object"},
		{input: service, flag: "--scripts=" + filepath.Join(dir, "absent"), fault: "no such file"},
	} {
		var out strings.Builder
		cmd := newHealth()
		cmd.SilenceErrors, cmd.SilenceUsage = true, true
		cmd.SetIn(strings.NewReader(tc.input))
		cmd.SetOut(&out)
		cmd.SetArgs([]string{"-"})
		if tc.flag != "" {
			cmd.SetArgs([]string{"-", tc.flag})
		}
		err := cmd.Execute()
		if out.String() != tc.want || (err == nil) != (tc.fault == "") || err != nil &&
			!strings.Contains(err.Error(), tc.fault) {
			t.Errorf("%s: got %q, %v", tc.input, &out, err)
		}
	}
}
