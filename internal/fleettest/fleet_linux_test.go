package fleettest

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/cli"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/internal/testenv/plumbtest"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

var (
	binary = flag.String("plumb", "", "the program to test (default: this test binary, acting as plumb)")
	seed   = flag.Uint64("seed", 1, "the seed of commits and faults")
)

// asPlumb is set in the environment of the processes under test.
const asPlumb = "FLEETTEST_AS_PLUMB"

func TestMain(m *testing.M) {
	render.RunWorkerIfAsked()
	if os.Getenv(asPlumb) != "" {
		os.Exit(cli.Main())
	}
	os.Exit(m.Run())
}

// A site is a cluster with an audit log.
type site struct {
	*testenv.Cluster
	auditLog string
}

func newSite(t *testing.T, options testenv.Options) site {
	options.AuditLog = filepath.Join(t.TempDir(), "audit.log")
	return site{testenv.Start(t, options), options.AuditLog}
}

// A fleet is an installation, its repository, and a record of what has been committed.
type fleet struct {
	site
	generator
	t       *testing.T
	control string
	repo    *testenv.Repo
	random  *rand.Rand
	// These two follow the cluster, so that waiting costs no requests.
	applications *store.Mirror[argo.Application]
	configMaps   *store.Mirror[configMap]

	processes []*process
	head      string
	releases  int
	history   [][]release // by application
}

type configMap struct {
	Meta kube.Header       `json:"metadata"`
	Data map[string]string `json:"data"`
}

// A release is what git has asked of an application since a moment.
type release struct {
	name  string
	since time.Time
}

// newFleet commits the first release, but creates no Application and starts no process.
func newFleet(t *testing.T, s site, size int, hooks bool) *fleet {
	f := &fleet{
		site: s, generator: generator{hooks: hooks}, t: t, control: s.Install(t), repo: testenv.NewRepo(t),
		random: rand.New(rand.NewPCG(*seed, 0)), history: make([][]release, size),
		applications: store.NewMirror(argo.Applications, argo.DecodeApplication),
		configMaps:   store.NewMirror(kube.ConfigMaps, store.Decode[configMap]),
	}
	for range size {
		f.apps = append(f.apps, s.Namespace(t))
	}
	go f.applications.Run(t.Context(), s.Client, f.control, nil)
	go f.configMaps.Run(t.Context(), s.Client, "", func(ns string) bool { return slices.Contains(f.apps, ns) })
	f.repo.Commit(f.shared())
	f.commit(f.all()...)
	return f
}

func (f *fleet) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fleet) all() []int {
	all := make([]int, len(f.apps))
	for i := range all {
		all[i] = i
	}
	return all
}

// some picks one application or more, and a third of them at most.
func (f *fleet) some() []int { return f.random.Perm(len(f.apps))[:1+f.random.IntN(len(f.apps)/3)] }

// create makes the Applications, eight at a time.
func (f *fleet) create() {
	var group errgroup.Group
	group.SetLimit(8)
	for app := range f.apps {
		group.Go(func() error {
			decoded, err := manifest.Decode("application.yaml", []byte(f.application(app, f.repo.URL)))
			if err == nil {
				decoded[0].Object.Set(f.control, "metadata", "namespace")
				_, err = f.Client.Create(f.t.Context(), argo.Applications, decoded[0].Object, kube.WriteOptions{})
			}
			return err
		})
	}
	f.check(group.Wait())
}

// commit gives some applications a new release. It tells nobody.
func (f *fleet) commit(apps ...int) {
	f.releases++
	next, changed := release{fmt.Sprint("r", f.releases), time.Now()}, files{}
	for _, app := range apps {
		maps.Copy(changed, f.files(app, next.name))
		f.history[app] = append(f.history[app], next)
	}
	f.head = f.repo.Commit(changed)
}

func (f *fleet) wanted(app int) string { return f.history[app][len(f.history[app])-1].name }

// live reports whether an application's ConfigMap has the release of the last commit.
func (f *fleet) live(app int) bool {
	c := f.configMaps.Get(f.apps[app], "web")
	return c != nil && c.Data["release"] == f.wanted(app)
}

// drift changes an application's ConfigMap behind git's back, and returns the resourceVersion.
func (f *fleet) drift(app int) string {
	return f.Patch(f.t, "v1", "ConfigMap", f.apps[app], "web", "somebody", `{"data":{"release":"drifted"}}`).
		String("metadata", "resourceVersion")
}

// synced returns why an Application does not rest, Synced at the last commit.
func (f *fleet) synced() error {
	for _, name := range f.apps {
		app := f.applications.Get(f.control, name)
		if app == nil {
			return fmt.Errorf("there is no Application %s", name)
		}
		if status := app.Status; status.Sync.Status != argo.Synced || status.Sync.Revision != f.head ||
			app.Operation != nil || len(status.Conditions) > 0 {
			return fmt.Errorf("%s is not at rest at %s: %s", name, f.head, plumbtest.Summary(app))
		}
	}
	return nil
}

// converge waits until the status and the objects themselves agree with the last commit.
func (f *fleet) converge() {
	f.t.Helper()
	testenv.Eventually(f.t, func() error {
		if err := f.synced(); err != nil {
			return err
		}
		deployments, err := f.Client.List(f.t.Context(),
			kube.Selection{Resource: kube.BuiltIn("apps/v1", "Deployment", "deployments", true)})
		if err != nil {
			return err
		}
		images := map[string]string{}
		for _, d := range deployments {
			images[d.Namespace()] = d.Maps("spec", "template", "spec", "containers")[0].String("image")
		}
		notes := map[string][]string{}
		for _, c := range f.configMaps.All() {
			if isNotes(c.Meta.Name) {
				notes[c.Meta.Namespace] = append(notes[c.Meta.Namespace], c.Meta.Name)
			}
		}
		for app, name := range f.apps {
			want := f.wanted(app)
			if !f.live(app) || images[name] != "registry.example/web:"+want ||
				f.hooks && !slices.Equal(notes[name], []string{"notes-" + want}) {
				return fmt.Errorf("%s should be at %s, but runs %s and has %v", name, want, images[name], notes[name])
			}
		}
		return nil
	})
}

// stream commits and sends push events for a while, at about the given interval.
func (f *fleet) stream(length, interval time.Duration, to ...*process) {
	for end := time.Now().Add(length); time.Now().Before(end); {
		f.commit(f.some()...)
		if len(to) > 0 {
			_ = to[f.random.IntN(len(to))].tryPush() // an event may be lost
		}
		time.Sleep(interval/2 + time.Duration(f.random.Int64N(int64(interval))))
	}
}
