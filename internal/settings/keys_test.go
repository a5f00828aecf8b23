package settings

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/plumbcd/plumb/internal/argo"
)

func TestUnread(t *testing.T) {
	lost, moot := Unread(&argo.Installation{ConfigMaps: map[string]argo.Config{
		argo.SettingsConfigMap: {Data: map[string]string{
			"url": "https://example.com", "exec.enabled": "true", "timeout.reconcilation": "1m", "ui.cssurl": "",
		}},
		argo.ParamsConfigMap: {Data: map[string]string{"redis.server": "redis:6379", "hydrator.enabled": "false"}},
	}})
	if want := []string{
		"argocd-cm exec.enabled is not honoured: there is no web terminal",
		"argocd-cm timeout.reconcilation is not honoured: Plumb does not read this key",
	}; !slices.Equal(lost, want) {
		t.Errorf("lost: %q", lost)
	}
	if !slices.Equal(moot, []string{"argocd-cmd-params-cm redis.server: Plumb is one process"}) {
		t.Errorf("moot: %q", moot)
	}
}

func TestEachKeyThatTheCodeReadsIsListedAsRead(t *testing.T) {
	reads, tree, found := regexp.MustCompile(`\.(Setting|Param|setting)[(,] ?"([\w.]+\w)"[,)]`), os.DirFS(".."), 0
	err := fs.WalkDir(tree, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		code, err := fs.ReadFile(tree, path)
		for _, match := range reads.FindAllStringSubmatch(string(code), -1) {
			configMap, key := argo.ParamsConfigMap, match[2]
			switch found++; match[1] {
			case "Setting":
				configMap = argo.SettingsConfigMap
			case "setting":
				key = "applicationsetcontroller." + key
			}
			if groupOf(configMap, key).why != "" {
				t.Errorf("%s reads %s of %s, but keyGroups says that nothing does", path, key, configMap)
			}
		}
		return err
	})
	if err != nil || found < 30 {
		t.Errorf("found %d keys: %v", found, err)
	}
}
