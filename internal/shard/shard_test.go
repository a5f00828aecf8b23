package shard

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/kube"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

// A test with a Lease of forever passes only if it waits for no expiry.
const brief, forever = 2 * time.Second, time.Hour

var names = func() (names []store.Name) {
	for i := range 60 {
		names = append(names, store.Name{Namespace: "argocd", Name: fmt.Sprint("app-", i)})
	}
	return names
}()

type group struct {
	*testing.T
	cluster   *testenv.Cluster
	namespace string
}

func newGroup(t *testing.T) *group {
	t.Parallel()
	cluster := testenv.Shared(t)
	return &group{t, cluster, cluster.Namespace(t)}
}

// A node is a replica whose link to the API server can be cut.
type node struct {
	*Replica
	stop   func()
	writes atomic.Int64
	cut    atomic.Bool
	mu     sync.Mutex
	heard  []string
}

func (g *group) join(identity, seat string, duration time.Duration) *node {
	n, config := &node{}, rest.CopyConfig(g.cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return testenv.Transport(func(r *http.Request) (*http.Response, error) {
			if n.cut.Load() {
				return nil, errors.New("the link is cut")
			} else if r.Method != http.MethodGet {
				n.writes.Add(1)
			}
			return next.RoundTrip(r)
		})
	})
	client, _ := kube.NewClient(config)
	n.Replica = New(Options{Client: client, Namespace: g.namespace, Identity: identity, Seat: seat, Duration: duration})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		err := n.Run(ctx, Handlers{CatchUp: context.Context.Err, Changed: func() {}, Heard: func(message []byte) {
			n.mu.Lock()
			defer n.mu.Unlock()
			n.heard = append(n.heard, string(message))
		}})
		if err != nil {
			g.Error(err)
		}
	})
	n.stop = func() { cancel(); running.Wait() }
	g.Cleanup(n.stop)
	return n
}

func (n *node) kill() { n.cut.Store(true); n.stop() }

func (n *node) share() []store.Name {
	return slices.DeleteFunc(slices.Clone(names), func(name store.Name) bool {
		return !n.Owns(name.Namespace, name.Name)
	})
}

func (g *group) leases() []string {
	var found []string
	leases, err := g.cluster.Client.List(g.Context(), kube.Selection{Resource: kube.Leases, Namespace: g.namespace})
	if err != nil {
		g.Fatal(err)
	}
	for _, l := range leases {
		found = append(found, l.Name())
	}
	return found
}

// settle waits until these are all the replicas, and each name has one of them.
func (g *group) settle(nodes ...*node) {
	g.Helper()
	testenv.Eventually(g, func() error {
		owners := map[store.Name]int{}
		for _, n := range nodes {
			if n.Peers() != len(nodes)-1 {
				return fmt.Errorf("%s knows of %d peers", n.options.Identity, n.Peers())
			}
			for _, name := range n.share() {
				owners[name]++
			}
		}
		for _, name := range names {
			if owners[name] != 1 {
				return fmt.Errorf("%s has %d owners", name, owners[name])
			}
		}
		if leases := g.leases(); len(leases) != len(nodes) {
			return fmt.Errorf("there are the Leases %v", leases)
		}
		return nil
	})
}

// write sends a write under a claim, and reports whether it got past the guard.
func write(claimed context.Context) (sent bool) {
	ctx, cancel := context.WithTimeout(claimed, 10*time.Second)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, http.MethodPatch, "https://cluster.invalid/", strings.NewReader("{}"))
	_, _ = Guard(testenv.Transport(func(*http.Request) (*http.Response, error) {
		sent = true
		return nil, errors.ErrUnsupported
	})).RoundTrip(request) //nolint:bodyclose // there is none
	return sent
}

func (g *group) claim(n *node, name store.Name) (context.Context, func()) {
	g.Helper()
	claimed, done, ok := n.Claim(g.Context(), name)
	if !ok {
		g.Fatalf("%s cannot claim %s", n.options.Identity, name)
	}
	return claimed, done
}

func TestSharesAreEven(t *testing.T) {
	members := []member{{"plumb-0/[::]:8080", ""}, {"plumb-1/[::]:8080", ""}, {"plumb-2/[::]:8080", ""}}
	var shares [3]int
	for i := range 3000 {
		name, best := store.Name{Namespace: "argocd", Name: fmt.Sprint("app-", i)}, 0
		for j, m := range members {
			if m.outranks(members[best], name) {
				best = j
			}
		}
		shares[best]++
	}
	if slices.Min(shares[:]) < 900 {
		t.Errorf("the shares are %v", shares)
	}
}

func TestComingAndGoingMovesOnlyThatShare(t *testing.T) {
	g := newGroup(t)
	a, b := g.join("a", "", forever), g.join("b", "", forever)
	g.settle(a, b)
	before := a.share()
	c := g.join("c", "", forever)
	g.settle(a, b, c)
	kept := a.share()
	for _, name := range kept {
		if !slices.Contains(before, name) {
			t.Errorf("%s has moved from b to a", name)
		}
	}
	since := func(name store.Name) time.Time {
		claimed, done := g.claim(a, name)
		defer done()
		return Since(claimed)
	}
	first := since(kept[0])
	c.stop()
	g.settle(a, b)
	if after := a.share(); len(kept) == len(before) || !slices.Equal(before, after) {
		t.Fatalf("a had %v, then %v, then %v", before, kept, after)
	}
	for _, name := range before {
		if anew := since(name).After(first); anew == slices.Contains(kept, name) {
			t.Errorf("%s counts as new to a: %v", name, anew)
		}
	}
}

func TestANewcomerWaitsForTheClaimsOnItsShare(t *testing.T) {
	g := newGroup(t)
	a := g.join("a", "", forever)
	g.settle(a)
	moving := names[slices.IndexFunc(names, func(n store.Name) bool {
		return member{identity: "b"}.outranks(member{identity: "a"}, n)
	})]
	claimed, done := g.claim(a, moving)
	b := g.join("b", "", forever)
	<-claimed.Done()
	if len(b.share()) > 0 {
		t.Error("b has a share while a holds a claim on it")
	}
	done()
	g.settle(a, b)
	if write(context.WithoutCancel(claimed)) {
		t.Error("a has written under a claim that it had given back")
	}
}

func TestARestartTakesItsShareBackAtOnce(t *testing.T) {
	g := newGroup(t)
	a, b := g.join("a", "seat", forever), g.join("b", "seat", forever)
	g.settle(a, b)
	before := a.share()
	a.kill()
	b.cut.Store(true) // nor does it need an answer
	a = g.join("a", "seat", forever)
	g.settle(a, b)
	if after := a.share(); !slices.Equal(before, after) {
		t.Errorf("a had %v, and has %v", before, after)
	}
}

func TestTwoProcessesOfOneIdentityNeverShareAName(t *testing.T) {
	g := newGroup(t)
	a := g.join("a", "here", forever)
	g.settle(a)
	twin := g.join("a", "there", forever)
	g.settle(a, twin)
	if mine, its := len(a.share()), len(twin.share()); mine*its != 0 {
		t.Errorf("they have %d and %d names, but one should stand by", mine, its)
	}
	g.settle(a, twin, g.join("a", "here", forever)) // a clone, which has even the seat
}

func TestAReplicaAloneRenewsOnlyToWrite(t *testing.T) {
	g := newGroup(t)
	a := g.join("a", "", brief)
	g.settle(a)
	writes := a.writes.Load()
	claimed, done := g.claim(a, names[0])
	defer done()
	time.Sleep(brief + brief/4)
	if idle := a.writes.Load() - writes; idle > 0 {
		t.Errorf("it has written %d times while idle", idle)
	}
	if !write(claimed) || a.writes.Load() == writes {
		t.Error("it has not renewed and then written")
	}
}

func TestAReplicaThatIsCutOffStopsWritingBeforeItsShareMoves(t *testing.T) {
	g := newGroup(t)
	a := g.join("a", "", brief)
	g.settle(a)
	claimed, _ := g.claim(a, names[0])
	a.cut.Store(true)
	b := g.join("b", "", brief)
	g.settle(b)
	if write(context.WithoutCancel(claimed)) {
		t.Error("a has written after b took over")
	}
	a.cut.Store(false)
	g.settle(a, b)
}

func TestAWriteIsCheckedAgainAsItsBodyGoesOut(t *testing.T) {
	g := newGroup(t)
	a := g.join("a", "", brief)
	g.settle(a)
	claimed, done := g.claim(a, names[0])
	defer done()
	request, _ := http.NewRequestWithContext(claimed, http.MethodPut, "/", strings.NewReader("{}"))
	_, err := Guard(testenv.Transport(func(r *http.Request) (*http.Response, error) {
		a.cut.Store(true)
		time.Sleep(2 * brief) // a slow connection, or a pause
		_, err := r.Body.Read(make([]byte, 2))
		return nil, err
	})).RoundTrip(request) //nolint:bodyclose // there is none
	if !errors.Is(err, errLapsed) {
		t.Errorf("reading the body gave %v", err)
	}
}

func TestALeaseThatSomebodyDeletesIsMadeAgain(t *testing.T) {
	g := newGroup(t)
	a, b := g.join("a", "", forever), g.join("b", "", forever)
	g.settle(a, b)
	before := b.share()
	claimed, _ := g.claim(a, a.share()[0])
	a.cut.Store(true)
	g.cluster.Delete(t, "coordination.k8s.io/v1", "Lease", g.namespace, a.leaseName())
	<-claimed.Done()
	if after := b.share(); !slices.Equal(before, after) {
		t.Error("b has not waited for the Lease to expire")
	}
	a.cut.Store(false)
	g.settle(a, b)
}

func (n *node) leaseName() string {
	n.Replica.mu.Lock()
	defer n.Replica.mu.Unlock()
	return n.term.lease
}

func TestMessagesReachThePeersOrAreKnownToBeLost(t *testing.T) {
	g := newGroup(t)
	a, b := g.join("a", "seat", forever), g.join("b", "", forever)
	g.settle(a, b)
	var want []string // "" stands for a loss
	tell := func(message, heard string) {
		t.Helper()
		a.Tell([]byte(message))
		want = append(want, heard)
		testenv.Eventually(t, func() error {
			b.mu.Lock()
			defer b.mu.Unlock()
			if !slices.Equal(b.heard, want) {
				return fmt.Errorf("b has heard %q, want %q", b.heard, want)
			}
			return nil
		})
	}
	tell("one", "one")
	tell(strings.Repeat("x", maxBatch), "")
	tell("two", "two")
	a.kill()
	a = g.join("a", "seat", forever)
	tell("three", "three")
	if a.stop(); len(a.heard) > 0 {
		t.Errorf("a has heard %q", a.heard)
	}
}

func TestWithoutPermissionItSaysSoAndOwnsNothing(t *testing.T) {
	for _, verbs := range []string{"get", "list, watch", "list, watch, patch"} {
		t.Run(verbs, func(t *testing.T) {
			g := newGroup(t)
			client, _ := kube.NewClient(g.cluster.ServiceAccountConfig(t, g.namespace, "plumb"))
			g.cluster.Apply(t, g.namespace, `
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: plumb},
 rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [`+verbs+`]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: plumb},
 roleRef: {kind: Role, name: plumb}, subjects: [{kind: ServiceAccount, name: plumb}]}`)
			r := New(Options{Client: client, Namespace: g.namespace, Identity: "a"})
			err := r.Run(t.Context(), Handlers{CatchUp: context.Context.Err, Changed: func() {}})
			if err == nil || !strings.Contains(err.Error(), "must list, watch, create, patch and delete Leases") {
				t.Errorf("the error is %v", err)
			}
			if r.Owns("argocd", "app") {
				t.Error("it owns a name")
			}
		})
	}
}

// Each replica claims names as fast as it can while replicas join, leave and lose their links.
func TestNoNameIsEverWrittenByTwo(t *testing.T) {
	g := newGroup(t)
	random := rand.New(rand.NewPCG(6, 1))
	var (
		mu      sync.Mutex
		last    = map[store.Name]*claim{}
		retired = map[*claim]bool{} // those after which another has written
		moves   int
	)
	work := func(ctx context.Context, n *node, name store.Name) {
		claimed, done, ok := n.Claim(ctx, name)
		if !ok {
			return
		}
		defer done()
		for c := claimOf(claimed); claimed.Err() == nil; time.Sleep(5 * time.Millisecond) {
			mu.Lock()
			if _, err := c.check(0); err == nil {
				if retired[c] {
					t.Errorf("%s writes to %s after another has", n.options.Identity, name)
				} else if last[name] != c {
					retired[last[name]], last[name], moves = true, c, moves+1
				}
			}
			mu.Unlock()
		}
	}
	var (
		nodes [3]*node
		halts [3]func()
	)
	for range 16 {
		i := random.IntN(len(nodes))
		switch n := nodes[i]; {
		case n == nil:
			n = g.join(fmt.Sprint(i), "seat", time.Second)
			ctx, cancel := context.WithCancel(t.Context())
			var workers sync.WaitGroup
			for _, name := range names[:8] {
				workers.Go(func() {
					for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
						work(ctx, n, name)
					}
				})
			}
			nodes[i], halts[i] = n, func() { cancel(); workers.Wait(); n.stop() }
			t.Cleanup(halts[i])
		case random.IntN(3) > 0:
			n.cut.Store(!n.cut.Load())
		default:
			halts[i]()
			nodes[i] = nil
		}
		time.Sleep(time.Duration(random.IntN(1200)) * time.Millisecond)
	}
	alive := slices.DeleteFunc(nodes[:], func(n *node) bool { return n == nil })
	for _, n := range alive {
		n.cut.Store(false)
	}
	g.settle(alive...)
	mu.Lock()
	defer mu.Unlock()
	if moves <= 8 {
		t.Errorf("only %d claims have written", moves)
	}
}
