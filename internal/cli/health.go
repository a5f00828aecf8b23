package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/customization"
	"github.com/plumbcd/plumb/manifest"
)

func newHealth() *cobra.Command {
	var settings, scripts string
	cmd := &cobra.Command{
		Use:   "health FILE",
		Short: "Print the health of the live objects in a file",
		Long: `Print one line for each object in FILE ("-" is standard input): its status, then the reason.
The status is None where no rule applies. The exit code is 0 whatever the status, unless a script fails.`,
		Example: "  kubectl get deployment web -o yaml | plumb health -",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			set, err := healthRules(cmd, settings, scripts)
			if err != nil {
				return err
			}
			objects, err := readLiveObjects(cmd, args[0])
			for _, o := range objects {
				result, failure := set.Health.Assess(o)
				err = errors.Join(err, failure)
				line := cmp.Or(string(result.Status), "None") + " "
				if len(objects) > 1 {
					line += o.Key().String() + ": "
				}
				words := strings.Fields(strings.TrimSuffix(line+result.Message, ": "))
				fmt.Fprintln(cmd.OutOrStdout(), strings.Join(words, " "))
			}
			return err
		},
	}
	cmd.Flags().StringVar(&settings, "settings", "", "a `file` with the ConfigMap argocd-cm, for its Lua rules")
	cmd.Flags().StringVar(&scripts, "scripts", "", "a `folder` of Lua rules: <group>/<Kind>/health.lua")
	return cmd
}

func healthRules(cmd *cobra.Command, settings, scripts string) (*customization.Set, error) {
	config := argo.Config{Data: map[string]string{}}
	if settings != "" {
		objects, err := readLiveObjects(cmd, settings)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(objects, func(o manifest.Object) bool {
			return o.Kind() == "ConfigMap" && o.Name() == argo.SettingsConfigMap
		})
		if i < 0 {
			return nil, fmt.Errorf("%s has no ConfigMap %s", settings, argo.SettingsConfigMap)
		}
		for key := range objects[i].Map("data") {
			config.Data[key] = objects[i].String("data", key)
		}
	}
	var folder fs.FS
	if scripts != "" {
		if _, err := os.ReadDir(scripts); err != nil {
			return nil, err
		}
		folder = os.DirFS(scripts)
	}
	set, faults := customization.Parse(
		&argo.Installation{ConfigMaps: map[string]argo.Config{argo.SettingsConfigMap: config}}, folder)
	for _, fault := range faults {
		cmd.PrintErrln("plumb: warning:", fault)
	}
	return set, nil
}

// readLiveObjects asks less of an object than a sync does: a rule needs its kind, and no name.
func readLiveObjects(cmd *cobra.Command, file string) ([]manifest.Object, error) {
	var data []byte
	var err error
	if file == "-" {
		data, err = io.ReadAll(cmd.InOrStdin())
	} else {
		data, err = os.ReadFile(file)
	}
	if err != nil {
		return nil, err
	}
	documents, err := manifest.DecodeValues(file, data)
	if err != nil {
		return nil, err
	}
	var objects []manifest.Object
	for i, document := range documents {
		o, _ := document.(map[string]any)
		items := []manifest.Object{o}
		if items[0].Kind() == "List" {
			items = items[0].Maps("items")
		}
		if slices.ContainsFunc(items, func(o manifest.Object) bool { return o.APIVersion() == "" || o.Kind() == "" }) {
			return nil, fmt.Errorf("%s: document %d is no Kubernetes object: it needs apiVersion and kind", file, i+1)
		}
		objects = append(objects, items...)
	}
	if len(objects) == 0 {
		return nil, fmt.Errorf("%s has no object", file)
	}
	return objects, nil
}
