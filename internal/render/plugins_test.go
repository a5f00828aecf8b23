package render

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/plumbcd/plumb/internal/source"
)

// sidecars returns a renderer, and a function that starts this program as the sidecar of a plugin with that spec.
func sidecars(t *testing.T) (r *Renderer, start func(socket, spec string, env ...string) (stop func())) {
	dir, err := os.MkdirTemp("", "p") //nolint:usetesting // the path of a socket must be short
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return renderer(t, Options{PluginDir: dir}), func(socket, spec string, env ...string) func() {
		home := t.TempDir()
		name, _, _ := strings.Cut(socket, "-")
		config := "kind: ConfigManagementPlugin\nmetadata: {name: " + name + "}\nspec:\n" + spec
		if err := os.WriteFile(filepath.Join(home, "plugin.yaml"), []byte(config), 0o600); err != nil {
			t.Fatal(err)
		}
		self, _ := os.Executable()
		cmd := exec.CommandContext(t.Context(), self, "--config-dir-path", home, "--otlp-address=none")
		cmd.Args[0] = "/var/run/argocd/argocd-cmp-server"
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "ARGOCD_PLUGINSOCKFILEPATH=" + dir, "ARGOCD_CMP_WORKDIR=" + home}
		cmd.Env = append(cmd.Env, env...)
		cmd.Stderr = t.Output()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		stop := func() {
			_ = cmd.Process.Signal(os.Interrupt)
			_ = cmd.Wait()
		}
		t.Cleanup(stop)
		eventually(t, "it listens", func() bool {
			connection, err := net.Dial("unix", filepath.Join(dir, socket+".sock"))
			return err == nil && connection.Close() == nil
		})
		return stop
	}
}

const runScript = "  generate: {command: [sh], args: [run.sh]}\n"

func script(value string) string { return "cat <<END\n" + configMap("a", value) + "END\n" }

func TestPluginGetsFilesAndEnvironment(t *testing.T) {
	r, start := sidecars(t)
	start("env-1.5", "  version: 1.5\n  init: {command: [cp, ../lib/link, made]}\n"+runScript, "OWN=own")
	req := request(t, files{
		"lib/file": "linked", "lib/link": "-> file", "unused": "-> ../outside",
		"app/run.sh": script("|-\n    $(cat made) $OWN $ARGOCD_APP_NAMESPACE $KUBE_VERSION $ARGOCD_ENV_A " +
			"$PARAM_S_1 $PARAM_L_1 $PARAM_M_K_K $ARGOCD_APP_PARAMETERS"),
	}, `plugin: {name: env-1.5, env: [{name: A, value: $ARGOCD_APP_PROJECT_NAME/$KUBE_VERSION}],
  parameters: [{name: s-1, string: a}, {name: l, array: [b, c]}, {name: m, map: {k.k: d}}]}`)
	result := mustRender(t, r, req)
	want := "linked own shop 1.34.3 default/1.34.3 a c d " +
		`[{"name":"s-1","string":"a"},{"name":"l","array":["b","c"]},{"name":"m","map":{"k.k":"d"}}]`
	if got := valueOf(t, result); got != want || result.Types[0] != TypePlugin {
		t.Errorf("got %s of type %s", got, result.Types)
	}
	if mustRender(t, r, req) != result {
		t.Error("it was rendered twice")
	}
}

func TestPluginDiscovery(t *testing.T) {
	for _, rule := range []string{
		"fileName: ./*/mark", "find: {glob: '**/mark'}", "find: {command: [find, ., -name, mark]}",
	} {
		r, start := sidecars(t)
		unmarked := files{"app/run.sh": script("plugin"), "app/a.yaml": configMap("a", "plain")}
		marked := request(t, unmarked.with(files{"app/sub/mark": ""}), "")
		mustRender(t, r, marked)
		stop := start("finder", runScript+"  discover: {"+rule+"}\n")
		got := valueOf(t, mustRender(t, r, marked)) + valueOf(t, mustRender(t, r, request(t, unmarked, "")))
		if got != "pluginplain" {
			t.Errorf("%s: got %s", rule, got)
		}
		_, err := r.Render(t.Context(), request(t, unmarked, "plugin: {name: finder}"))
		wantError(t, err, "the discover rule of the plugin finder does not match app")
		stop()
		marked.Hard = true
		_, err = r.Render(t.Context(), marked)
		wantError(t, err, "plugin finder: its sidecar does not answer")
	}
}

func TestPluginFailures(t *testing.T) {
	r, start := sidecars(t)
	start("sh", runScript, "API_TOKEN=coral-heron")
	start("hasty", runScript, "ARGOCD_EXEC_TIMEOUT=100ms")
	for _, tc := range [][3]string{
		{"sh", script("partial") + "echo bad $API_TOKEN >&2; exit 3", "sh: generate failed: exit status 3: bad ***"},
		{"sh", "echo Downloading", "app: found a string where an object"},
		{"sh", "cat out", "generate failed"},
		{"sh", "yes", "generate printed more than the limit of 64 MiB"},
		{"hasty", "sleep 1000 & wait", "generate timed out after 100ms"},
		{"absent", "", "no sidecar serves the plugin absent"},
		{"", "", "no plugin claims app"},
	} {
		repo := files{"app/run.sh": tc[1], "app/out": "-> ../../../plugin.yaml"}
		_, err := r.Render(t.Context(), request(t, repo, "plugin: {name: '"+tc[0]+"'}"))
		wantError(t, err, tc[2])
	}
}

func TestPluginFileModes(t *testing.T) {
	r, start := sidecars(t)
	const direct = "  generate: {command: [./run]}\n"
	start("keeps", direct+"  preserveFileMode: true\n")
	start("resets", direct)
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "run"), []byte("#!/bin/sh\n"+script("ran")), 0o700); err != nil {
		t.Fatal(err)
	}
	req := request(t, files{}, "plugin: {name: keeps}")
	req.Inputs[0].Source.Path, req.Inputs[0].Snapshot.Tree = ".", source.Folder(dir)
	mustRender(t, r, req)
	req.Inputs[0].Source.Plugin.Name = "resets"
	_, err := r.Render(t.Context(), req)
	wantError(t, err, "permission denied")
}

func TestForeignSidecarFailsClosed(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "old.sock"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := renderer(t, Options{PluginDir: dir}).Render(t.Context(), request(t, files{"app/a.yaml": ""}, ""))
	wantError(t, err, "the plugin old does not run Plumb's argocd-cmp-server")
}
