package fleettest

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/kube"
)

// A replica whose Lease lasts forever is never evicted, however slow the machine, and nobody can wait it out.
const brief, forever = 3 * time.Second, time.Hour

func TestReplicas(t *testing.T) {
	s := newSite(t, testenv.Options{})
	for name, test := range map[string]func(*testing.T, site){
		"come and go": testComingAndGoing, "pause and kill": testPauseAndKill, "act once": testActingOnce,
	} {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t, s) })
	}
}

// owners waits until these are all the replicas and each Application is reported by exactly one, which it returns.
func (f *fleet) owners(replicas ...*process) (owners map[string]*process) {
	f.t.Helper()
	testenv.Eventually(f.t, func() error {
		owners = map[string]*process{}
		for _, p := range replicas {
			m := p.metrics()
			if known := int(m.value("plumb_replicas")); known != len(replicas) {
				return fmt.Errorf("%s knows of %d replicas", p.name, known)
			}
			for _, app := range m.apps() {
				if owners[app] != nil {
					return fmt.Errorf("%s and %s report %s", owners[app].name, p.name, app)
				}
				owners[app] = p
			}
		}
		leases, err := f.Client.List(f.t.Context(), kube.Selection{Resource: kube.Leases, Namespace: f.control})
		if err == nil && (len(owners) != len(f.applications.All()) || len(leases) != len(replicas)) {
			err = fmt.Errorf("%d Applications are reported, and there are %d Leases", len(owners), len(leases))
		}
		return err
	})
	return owners
}

// startWithShare starts a replica that owns an Application, and returns one that it owns. A share follows from a port.
func (f *fleet) startWithShare(lease time.Duration, others ...*process) (p *process, app int) {
	for {
		p = f.newProcess(lease, true).start()
		owners := f.owners(append(others, p)...)
		if app = slices.IndexFunc(f.apps, func(name string) bool { return owners[name] == p }); app >= 0 {
			return p, app
		}
		p.terminate()
	}
}

// newPushedFleet does not poll, so that only an event can bring a commit.
func newPushedFleet(t *testing.T, s site) *fleet {
	f := newFleet(t, s, 6, true)
	f.Patch(t, "v1", "ConfigMap", f.control, "argocd-cm", "test", `{"data":{"timeout.reconciliation":"0s"}}`)
	return f
}

func (f *fleet) release(to *process) {
	f.t.Helper()
	f.commit(f.all()...)
	to.push()
}

func testComingAndGoing(t *testing.T, s site) {
	f := newPushedFleet(t, s)
	f.create()
	a, b := f.newProcess(forever, false).start(), f.newProcess(forever, false).start()
	f.converge()
	two := f.owners(a, b)

	f.release(a)
	c, _ := f.startWithShare(forever, a, b)
	f.converge()
	three := f.owners(a, b, c)
	for name, owner := range three {
		if owner != c && owner != two[name] {
			t.Errorf("%s has moved between the replicas that stayed", name)
		}
	}

	f.release(b) // which c hears of only from b
	f.converge()

	f.release(a)
	c.kill()
	if !maps.Equal(three, f.owners(a, b, c.start())) {
		t.Error("a restart has changed the shares")
	}
	f.converge()

	f.release(c)
	c.terminate()
	f.converge()
	if !maps.Equal(two, f.owners(a, b)) {
		t.Error("the shares are not as they were before the third replica")
	}
	if hooks, prunes := f.verify(); hooks == 0 || prunes == 0 || f.verifyTurns() == 0 {
		t.Error("the audit log lacks hooks, prunes or hand-overs")
	}
}

func testPauseAndKill(t *testing.T, s site) {
	f := newPushedFleet(t, s)
	f.create()
	a, b := f.newProcess(forever, false).start(), f.newProcess(forever, false).start()
	f.converge()
	victim, app := f.startWithShare(brief, a, b)

	// It is paused in the middle of a sync, with the answer to a write waiting for it. When it resumes, that answer is
	// all that it hears: nothing but its own clock can tell it that the Application has gone to another.
	paused, deaf := make(chan struct{}), make(chan struct{})
	pause := sync.OnceFunc(func() { _ = victim.cmd.Process.Signal(syscall.SIGSTOP); close(paused) })
	victim.proxy.meddle(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		select {
		case <-paused:
			if strings.Contains(r.URL.Path, "/leases") {
				select {
				case <-deaf:
				case <-r.Context().Done():
				}
			}
		default:
			if r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") &&
				strings.Contains(r.URL.Path, "/pods/migrate") {
				pause()
				victim.proxy.breakWatches()
			}
		}
		next.ServeHTTP(w, r)
	})
	testenv.Eventually(t, func() error {
		f.commit(app)
		a.push()
		select {
		case <-paused:
			return nil
		case <-time.After(10 * time.Second):
			return fmt.Errorf("%s does not sync %s", victim.name, f.apps[app])
		}
	})
	f.owners(a, b)
	f.converge()
	f.release(a)
	f.converge()
	victim.signal(syscall.SIGCONT)
	victim.metrics()
	time.Sleep(time.Second) // for a write that must not come
	close(deaf)
	f.owners(a, b, victim)

	f.release(b)
	victim.kill()
	f.owners(a, b)
	f.converge()
	if f.verify(); f.verifyTurns() == 0 {
		t.Error("the audit log shows no hand-over")
	}
}

func testActingOnce(t *testing.T, s site) {
	f := newFleet(t, s, 6, false)
	var (
		mu   sync.Mutex
		told = map[string]int{}
	)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		told[string(body)]++
	}))
	t.Cleanup(receiver.Close)
	f.Apply(t, f.control, `
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-notifications-cm}
data:
  service.webhook.test: "url: `+receiver.URL+`"
  template.synced: 'webhook: {test: {method: POST, body: "{{.app.metadata.name}} {{.app.status.sync.revision}}"}}'
  trigger.on-synced: '[{when: app.status.sync.status == "Synced", oncePer: app.status.sync.revision, send: [synced]}]'
  subscriptions: '[{recipients: [test], triggers: [on-synced]}]'
`)
	a, b, c := f.newProcess(forever, false), f.newProcess(forever, false), f.newProcess(forever, false)
	f.owners(a.start(), b.start(), c.start())
	for app, name := range f.apps {
		_, spec, _ := strings.Cut(f.application(app, f.repo.URL), "\nspec:")
		f.Apply(t, f.control, fmt.Sprintf(`
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: of-%s}
spec:
  generators: [{list: {elements: [{name: %[1]s}]}}]
  template:
    metadata: {name: "{{name}}"}
    spec:%s`, name, strings.ReplaceAll(spec, "\n", "\n    ")))
	}
	want := map[string]int{}
	expect := func() {
		t.Helper()
		f.converge()
		for _, name := range f.apps {
			want[name+" "+f.head] = 1
		}
		testenv.Eventually(t, func() error {
			mu.Lock()
			defer mu.Unlock()
			if !maps.Equal(told, want) {
				return fmt.Errorf("the receiver has got %v, want %v", told, want)
			}
			return nil
		})
	}
	expect()
	f.release(a)
	c.terminate()
	expect()
	f.release(b)
	c.start()
	expect()
	f.owners(a, b, c)
	for _, p := range []*process{a, b, c} {
		p.terminate()
	}
	expect()

	creators := map[string][]string{}
	for _, r := range f.requests() {
		if r.Object.Resource == "applications" && r.Verb == "create" && r.writes() {
			creators[r.Object.Name] = append(creators[r.Object.Name], r.User.Name)
		}
	}
	for _, name := range f.apps {
		// A replica whose watch lags tries again, and is refused.
		if len(slices.Compact(creators[name])) != 1 {
			t.Errorf("%s was created by %v", name, creators[name])
		}
	}
}
