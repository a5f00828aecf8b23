package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/plumbcd/plumb/internal/install"
	"github.com/plumbcd/plumb/internal/version"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

const afterInstall = `
Plumb runs %[2]s. Wait for it, and reach it on https://localhost:8080:

  kubectl -n %[1]s rollout status deployment/plumb
  kubectl -n %[1]s port-forward service/plumb 8080:443

In a new installation, its first start makes a password for "admin":

  kubectl -n %[1]s get secret argocd-initial-admin-secret -o go-template='{{.data.password | base64decode}}'
`

type installFlags struct {
	cluster                    clusterFlags
	namespace, image           string
	replicas                   int64
	confineTo, files           []string
	shadow, printOnly, offline bool
}

func newInstall() *cobra.Command {
	var f installFlags
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Install or upgrade Plumb in a cluster",
		Long: "Install Plumb's account, rights, Deployment and Services, and the CRDs that the cluster lacks.\n\n" +
			"CRDs, settings, Secrets and projects that are there stay as they are. Run it again to upgrade:\n" +
			"the options of the last run hold until you give others.",
		Example: "  plumb install --image registry.example.com/plumb\n" +
			"  plumb install --namespace team --confine-to shop,billing\n" +
			"  plumb install --print",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	f.cluster.add(flags)
	flags.StringVarP(&f.namespace, "namespace", "n", install.DefaultNamespace, "the namespace of Plumb and its settings")
	flags.StringVar(&f.image, "image", "plumb", "the image; without a tag or digest, it gets this version's tag")
	flags.Int64Var(&f.replicas, "replicas", 1, "how many Pods share the Applications")
	flags.StringSliceVar(&f.confineTo, "confine-to", nil, "deploy only to these namespaces, with no rights on the cluster")
	flags.BoolVar(&f.shadow, "shadow", false, "compare and show, with only the right to read")
	flags.StringArrayVarP(&f.files, "values", "f", nil, "a file of values for the Helm chart")
	flags.BoolVar(&f.printOnly, "print", false, "print what this cluster needs, and change nothing")
	flags.BoolVar(&f.offline, "offline", false, "print what an empty cluster needs, CRDs included, without asking one")
	return cmd
}

func (f *installFlags) run(cmd *cobra.Command) error {
	values, err := f.values(cmd.Flags().Changed)
	if err != nil {
		return err
	}
	client, err := f.client(cmd.Context())
	if err != nil {
		return err
	}
	plan, err := install.NewPlan(cmd.Context(), client,
		install.Options{Namespace: f.namespace, Version: version.String(), Values: values})
	if err != nil {
		return err
	}
	for _, key := range plan.OutOfReach {
		cmd.PrintErrf("%s is no longer needed, but you may not read it; Plumb keeps its rights until it is deleted\n", key)
	}
	out := cmd.OutOrStdout()
	if f.printOnly || f.offline {
		for _, o := range plan.Remove {
			cmd.PrintErrf("%s is no longer needed; delete it\n", o.Key())
		}
		text, err := install.Encode(plan.Write)
		if err == nil {
			_, err = out.Write(text)
		}
		return err
	}
	report := func(object manifest.Key, outcome string) { fmt.Fprintf(out, "%-9s  %s\n", outcome, object) }
	if err := plan.Apply(cmd.Context(), report); err != nil {
		return err
	}
	if fmt.Fprintf(out, afterInstall, f.namespace, plan.Image); plan.Shadow {
		fmt.Fprintln(out, "\nIt is a shadow, and changes nothing. To let it act, install again with --shadow=false.")
	}
	return nil
}

func (f *installFlags) client(ctx context.Context) (*kube.Client, error) {
	if f.offline {
		return nil, nil
	}
	config, _, err := f.cluster.load()
	if err != nil {
		return nil, err
	}
	return reach(ctx, config)
}

// values returns the documents of the files, and then the flags that were given.
func (f *installFlags) values(given func(flag string) bool) (layers []install.Layer, _ error) {
	for _, file := range f.files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		documents, err := manifest.DecodeValues(file, data)
		if err != nil {
			return nil, err
		}
		for _, document := range documents {
			if layer, ok := document.(map[string]any); ok {
				layers = append(layers, install.Layer{Name: file, Values: layer})
			} else if document != nil {
				return nil, fmt.Errorf("%s must hold a map of values", file)
			}
		}
	}
	for _, option := range []struct {
		flag, key string
		value     any
	}{
		{"image", "image", f.image}, {"replicas", "replicas", f.replicas},
		{"confine-to", "confineTo", f.confineTo}, {"shadow", "shadow", f.shadow},
	} {
		if given(option.flag) {
			values := manifest.Object{option.key: option.value}
			layers = append(layers, install.Layer{Name: "--" + option.flag, Values: values})
		}
	}
	return layers, nil
}
