package web

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
)

// workloads returns Deployments with a ReplicaSet and eight Pods each. One Pod of the last is Degraded.
func workloads(n int) *api.Tree {
	tree := &api.Tree{}
	add := func(kind, name string, parents ...api.ObjectRef) api.ObjectRef {
		ref := api.ObjectRef{Kind: kind, Namespace: "shop", Name: name, UID: kind + name}
		tree.Nodes = append(
			tree.Nodes,
			api.Node{ObjectRef: ref, ParentRefs: parents, Health: &argo.AppHealth{Status: "Healthy"}},
		)
		return ref
	}
	for i := range n {
		set := add("ReplicaSet", fmt.Sprint("web-", i), add("Deployment", fmt.Sprint("web-", i)))
		for j := range 8 {
			add("Pod", fmt.Sprintf("web-%d-%d", i, j), set)
		}
	}
	tree.Nodes[len(tree.Nodes)-1].Health.Status = "Degraded"
	return tree
}

func drawn(c *card) (cards []*card) {
	for _, child := range c.Cards {
		cards = append(append(cards, child), drawn(child)...)
	}
	return cards
}

func drawAt(tree *api.Tree, address string) []*card {
	u, _ := url.Parse(address)
	return drawn(link(tree, &argo.Application{}).draw(place{u.Path, u.Query()}).Root)
}

func TestLargeTreeOpensWhatNeedsAttention(t *testing.T) {
	tree := workloads(200)
	cards := drawAt(tree, "")
	if len(cards) > 30 || cards[3].Name != "web-199-7" {
		t.Errorf("%d cards are drawn, and the first Pod is %s", len(cards), cards[3].Name)
	}
	for link, want := range map[string]int{"?ailing=on": 3, "?find=pod+WEB-17-": 10, "?find=nothing": 0, cards[0].Toggle: 1} {
		if got := len(drawAt(tree, link)); got != want {
			t.Errorf("%s draws %d cards, want %d", link, got, want)
		}
	}
	if got := len(drawAt(tree, cards[0].ShowAll)); got != len(cards)+cards[0].Hidden {
		t.Errorf("showing all draws %d cards", got)
	}
}

func TestEveryObjectHangsOnceWhoeverOwnsIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		tree := workloads(1)
		for i := range tree.Nodes {
			tree.Nodes[i].ParentRefs = nil
			for range random.IntN(3) {
				tree.Nodes[i].ParentRefs = append(tree.Nodes[i].ParentRefs, tree.Nodes[random.IntN(len(tree.Nodes))].ObjectRef)
			}
		}
		if size := link(tree, &argo.Application{}).draw(place{}).Root.Size; size != len(tree.Nodes) {
			t.Fatalf("%d of %d objects are in the tree: %+v", size, len(tree.Nodes), tree.Nodes)
		}
	}
}

func TestLinksAreOnlyToTheWeb(t *testing.T) {
	for _, address := range []string{"javascript:alert(1)", " JavaScript://a/%0Aalert(1)", "data:text/html,x", "//a.example", "http:x", "https://me:word@a.example"} {
		if got := webLink(address); got != "" {
			t.Errorf("%q is linked as %q", address, got)
		}
	}
	commit := strings.Repeat("a", 40)
	for _, repo := range []string{"git@github.com:o/r.git", "https://me:w@rd@github.com/o/r"} {
		if got := commitLink(repo, commit); got != "https://github.com/o/r/commit/"+commit {
			t.Errorf("a commit of %s is linked as %q", repo, got)
		}
	}
}

// BenchmarkTree links, lays out and renders trees, as they first appear and with a filter that matches all.
func BenchmarkTree(b *testing.B) {
	for _, objects := range []int{2000, 20000} {
		for _, find := range []string{"", "web"} {
			b.Run(fmt.Sprintf("objects=%d/find=%s", objects, find), func(b *testing.B) {
				tree := workloads(objects / 10)
				for b.Loop() {
					root := link(tree, &argo.Application{}).draw(place{}.Set("find", find)).Root
					if err := templates().ExecuteTemplate(io.Discard, "cards", root); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
