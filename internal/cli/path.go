package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/local"
	"github.com/plumbcd/plumb/internal/show"
	"github.com/plumbcd/plumb/schema"
)

const pathHelp = `PATH is a folder of YAML or Jsonnet, a chart, an overlay, a file, or "-" for standard input.
Applications and ApplicationSets in it are followed, and read the working tree for their sources in this repository.`

// pathFlags say how a PATH is read, and with which cluster.
type pathFlags struct {
	local.Options
	clusterFlags
	control, schema, settings, restrictor    string
	set, setString, setFile                  []string
	extStrings, extCode, tlaStrings, tlaCode []string
	follow                                   bool
}

func (f *pathFlags) add(flags *pflag.FlagSet) {
	flags.StringVarP(&f.Namespace, "namespace", "n", "", "the namespace of the objects of PATH that name none")
	flags.StringVar(&f.App, "app", "", "choose the Application of this `name`, or else track PATH's objects by it")
	flags.BoolVarP(&f.Recursive, "recursive", "R", false, "read the folders in PATH too")
	flags.BoolVar(&f.follow, "follow", true, "follow Applications and ApplicationSets")
	flags.StringArrayVar(&f.Repos, "repo", nil, "a `URL` that stands for this repository, beside its git remotes")
	flags.StringVar(&f.settings, "settings", "", "a `file` with the ConfigMap argocd-cm, and the Secrets of clusters")

	flags.StringVar(&f.Helm.ReleaseName, "release", "", "Helm: the release's `name` (default: --app, or the folder's)")
	flags.StringSliceVarP(&f.Helm.ValueFiles, "values", "f", nil, "Helm: a values `file` or URL")
	flags.StringArrayVar(&f.set, "set", nil, "Helm: set values, as `key=value`,...")
	flags.StringArrayVar(&f.setString, "set-string", nil, "Helm: set strings, as `key=value`,...")
	flags.StringArrayVar(&f.setFile, "set-file", nil, "Helm: set values to the content of files, as `key=file`,...")
	flags.BoolVar(&f.Helm.SkipCrds, "skip-crds", false, "Helm: leave out the chart's crds folder")
	flags.BoolVar(&f.Helm.SkipTests, "skip-tests", false, "Helm: leave out the chart's tests")
	flags.StringVar(&f.KubeVersion, "kube-version", "", "Helm: the `version` of Kubernetes, in place of the cluster's")
	flags.StringSliceVarP(&f.APIVersions, "api-versions", "a", nil, "Helm: more `APIs` that the cluster serves")

	flags.BoolVar(&f.EnableHelm, "enable-helm", false, "Kustomize: render helmCharts")
	flags.StringVar(&f.restrictor, "load-restrictor", "", "Kustomize: `LoadRestrictionsNone` allows outside files")

	flags.StringArrayVar(&f.extStrings, "ext-str", nil, "Jsonnet: an external variable, as `name=text`")
	flags.StringArrayVar(&f.extCode, "ext-code", nil, "Jsonnet: an external variable, as `name=code`")
	flags.StringArrayVar(&f.tlaStrings, "tla-str", nil, "Jsonnet: a top-level argument, as `name=text`")
	flags.StringArrayVar(&f.tlaCode, "tla-code", nil, "Jsonnet: a top-level argument, as `name=code`")
	flags.StringArrayVarP(&f.Jsonnet.Libs, "jpath", "J", nil, "Jsonnet: a `folder` of libraries")
}

func (f *pathFlags) addSchema(flags *pflag.FlagSet) {
	flags.StringVar(&f.schema, "schema", "", "a `file` from \"plumb schema save\", in place of a cluster")
}

func (f *pathFlags) addKubeconfig(flags *pflag.FlagSet) {
	f.clusterFlags.add(flags)
	flags.StringVar(&f.context, "context", "", "the same as --kube-context")
}

func (f *pathFlags) addCluster(flags *pflag.FlagSet) {
	f.addKubeconfig(flags)
	flags.StringVar(&f.control, "control-namespace", "", "the `namespace` of argocd-cm (default: wherever it is found)")
}

func (f *pathFlags) connect(ctx context.Context) error {
	config, namespace, err := f.load()
	if err == nil {
		f.Cluster, err = local.Connect(ctx, local.Access{
			Config: config, Context: f.context, Namespace: namespace, Control: f.control,
		})
	}
	return err
}

// open reads the flags and the files that they name. The workspace must be closed.
func (f *pathFlags) open(cmd *cobra.Command, args []string) (*local.Workspace, error) {
	collectAt(300) // the command is short, and nearly all that it reads stays in use
	f.Paths, f.Stdin, f.NoFollow = args, cmd.InOrStdin(), !f.follow
	if len(args) == 0 {
		f.Paths = []string{"."}
	}
	err := errors.Join(f.readValues(), oneOf("--load-restrictor", f.restrictor, "", "LoadRestrictionsNone",
		"LoadRestrictionsRootOnly"))
	if f.Unrestricted = f.restrictor == "LoadRestrictionsNone"; err != nil {
		return nil, err
	}
	if f.settings != "" {
		if f.Settings, err = readLiveObjects(cmd, f.settings); err != nil {
			return nil, err
		}
	}
	if f.schema != "" {
		data, err := os.ReadFile(f.schema)
		if err != nil {
			return nil, err
		}
		if f.Schema, err = schema.Load(data); err != nil {
			return nil, fmt.Errorf("%s: %w", f.schema, err)
		}
	}
	return local.Open(f.Options)
}

func (f *pathFlags) readValues() (err error) {
	each := func(flag string, pairs []string, use func(name, value string)) {
		for _, pair := range pairs {
			if name, value, ok := strings.Cut(pair, "="); ok && name != "" {
				use(name, value)
			} else { // the text may be a piece of a password
				err = fmt.Errorf("each part of %s must be name=value; write a comma in a value as \\,", flag)
			}
		}
	}
	helm := &f.Helm
	each("--set", splitCommas(f.set), func(name, value string) {
		helm.Parameters = append(helm.Parameters, argo.HelmParameter{Name: name, Value: value})
	})
	each("--set-string", splitCommas(f.setString), func(name, value string) {
		helm.Parameters = append(helm.Parameters, argo.HelmParameter{Name: name, Value: value, ForceString: true})
	})
	each("--set-file", splitCommas(f.setFile), func(name, file string) {
		helm.FileParameters = append(helm.FileParameters, argo.HelmFileParameter{Name: name, Path: file})
	})
	variables := func(flag string, pairs []string, code bool, into *[]argo.JsonnetVar) {
		each(flag, pairs, func(name, value string) {
			*into = append(*into, argo.JsonnetVar{Name: name, Value: value, Code: code})
		})
	}
	variables("--ext-str", f.extStrings, false, &f.Jsonnet.ExtVars)
	variables("--ext-code", f.extCode, true, &f.Jsonnet.ExtVars)
	variables("--tla-str", f.tlaStrings, false, &f.Jsonnet.TLAs)
	variables("--tla-code", f.tlaCode, true, &f.Jsonnet.TLAs)
	return err
}

// splitCommas cuts flags as Helm does: at each comma that is neither escaped nor in a {list}.
func splitCommas(flags []string) (parts []string) {
	for _, text := range flags {
		start, inList := 0, false
		for i := 0; i < len(text); i++ {
			switch c := text[i]; {
			case c == '\\':
				i++
			case c == '}' || c == '{' && i > 0 && text[i-1] == '=':
				inList = c == '{'
			case c == ',' && !inList:
				parts, start = append(parts, text[start:i]), i+1
			}
		}
		if start < len(text) {
			parts = append(parts, text[start:])
		}
	}
	return parts
}

// oneOf checks the value of a flag. An empty choice is allowed, but not offered.
func oneOf(flag, value string, choices ...string) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return fmt.Errorf("%s is %q, but must be one of %s", flag, value, strings.TrimLeft(strings.Join(choices, ", "), ", "))
}

// withApps opens PATH, renders it, and hands the result to use.
func (f *pathFlags) withApps(cmd *cobra.Command, args []string, use func(*local.Workspace, []*local.App) error) error {
	w, err := f.open(cmd, args)
	if err != nil {
		return err
	}
	defer w.Close()
	apps, err := w.Load(cmd.Context())
	if err != nil {
		return err
	}
	return use(w, apps)
}

// conclude prints warnings and errors, and returns exit code 2 if there are errors, else code.
func conclude(cmd *cobra.Command, warnings, faults []string, code int, writing error) error {
	show.New(cmd.ErrOrStderr()).Notes(warnings, faults)
	if len(faults) > 0 {
		code = 2
	}
	if code == 0 {
		return writing
	}
	return cmp.Or(writing, error(exitError{code: code}))
}
