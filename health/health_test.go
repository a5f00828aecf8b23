package health

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"pgregory.net/rapid"

	"github.com/plumbcd/plumb/manifest"
)

var (
	conditionList = regexp.MustCompile(`<(.*?)>`)
	oneCondition  = regexp.MustCompile(`(\w+)=(\w+)/?(\w*)@?(\d*)`)
)

// object expands the short form that testdata/cases.txt describes.
func object(t testing.TB, kind, rest string) manifest.Object {
	rest = oneCondition.ReplaceAllString(rest, "{type: $1, status: '$2', reason: '$3', observedGeneration: 0$4},")
	value, err := manifest.DecodeValue(kind, []byte("{"+conditionList.ReplaceAllString(rest, "[$1]")+"}"))
	if err != nil {
		t.Fatal(err)
	}
	o := manifest.Object(value.(map[string]any))
	o["apiVersion"], o["kind"] = strings.Fields(kind)[0], strings.Fields(kind)[1]
	o.Set(int64(2), "metadata", "generation")
	return o
}

func TestBuiltInRules(t *testing.T) {
	cases, err := os.ReadFile("testdata/cases.txt")
	if err != nil {
		t.Fatal(err)
	}
	for i, line := range strings.Split(string(cases), "\n") {
		if line == "" || line[0] == '#' {
			continue
		}
		parts := strings.Split(line, "|")
		result, err := (*Rules)(nil).Assess(object(t, parts[0], parts[1]))
		got := fmt.Sprint(cmp.Or(result.Status, "None"), " ", result.Message)
		if want := strings.TrimSpace(parts[2]); err != nil || !strings.HasPrefix(got, want) {
			t.Errorf("cases.txt:%d: got %q, %v; want %q", i+1, got, err, want)
		}
	}
}

func TestWorse(t *testing.T) {
	order := []Status{None, Healthy, Suspended, Progressing, Missing, Degraded, Unknown}
	for i, a := range order {
		for j, b := range order {
			if got := Worse(a, b); got != order[max(i, j)] {
				t.Errorf("Worse(%q, %q) = %q", a, b, got)
			}
		}
	}
}

func junk(depth int) *rapid.Generator[any] {
	leaves := rapid.SampledFrom([]any{nil, true, int64(1), 0.5, "True", "False", "Ready", "Accepted", "Running"})
	if depth == 0 {
		return leaves
	}
	keys := rapid.SampledFrom(strings.Fields("conditions type status reason phase state observedGeneration parents " +
		"listeners containerStatuses replicas finalizers annotations"))
	return rapid.OneOf(leaves, rapid.SliceOfN(junk(depth-1), 0, 3).AsAny(),
		rapid.MapOfN(keys, junk(depth-1), 0, 6).AsAny())
}

func TestAnyObjectHasAnAnswerAndIsLeftAlone(t *testing.T) {
	kinds := append(slices.Collect(maps.Keys(builtIns())), schema.GroupKind{Group: "shop.example", Kind: "Till"})
	rapid.Check(t, func(t *rapid.T) {
		o := manifest.Object{
			"metadata": junk(2).Draw(t, "metadata"), "spec": junk(2).Draw(t, "spec"),
			"status": junk(4).Draw(t, "status"),
		}
		for _, kind := range kinds {
			o["apiVersion"], o["kind"] = kind.WithVersion("v1").ToAPIVersionAndKind()
			before := o.Clone()
			result, err := (*Rules)(nil).Assess(o)
			if err != nil || !slices.Contains(bestToWorst, result.Status) || !reflect.DeepEqual(o, before) {
				t.Fatalf("%v: got %v, %v", kind, result, err)
			}
		}
	})
}

func scripted(t testing.TB, source string) *Rules {
	rule, err := Script("rule", source)
	if err != nil {
		t.Fatal(err)
	}
	return NewRules(func(schema.GroupKind) Rule { return rule })
}

func TestScripts(t *testing.T) {
	o := object(t, "v1 Service", "metadata: {name: web, managedFields: [{manager: me}]}")
	for source, want := range map[string]string{
		`return {status = "Suspended", message = obj.metadata.name}`:                   "{Suspended web} <nil>",
		`return {status = "Healthy", message = obj.metadata.managedFields[1].manager}`: "{Healthy me} <nil>",
		`return {}`:                "{ } <nil>",
		`return`:                   "{ } <nil>",
		`return {status = "Fine"}`: `{Unknown rule returned the invalid status "Fine"} <nil>`,
		`return "Healthy"`:         "{Unknown rule: the script must return a table with a status} health of",
		`error("broken")`:          "{Unknown rule:1: broken} health of Service web: rule:1: broken",
		`return {status = "Healthy", message = ("é"):rep(2000)}`: "{Healthy " + strings.Repeat("é", maxMessage/2) +
			"…}",
	} {
		if got := fmt.Sprint(scripted(t, source).Assess(o)); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
	if o.Get("metadata", "managedFields") == nil {
		t.Error("the object was changed")
	}
}

func BenchmarkAssess(b *testing.B) {
	const status = "status: {observedGeneration: 2, conditions: <Progressing=True Available=True Ready=True>}"
	for _, tc := range []struct {
		name, kind string
		rules      *Rules
	}{
		{"built-in", "apps/v1 Deployment", nil}, {"general", "shop.example/v1 Till", nil},
		{"script", "shop.example/v1 Till", scripted(b, `for _, c in ipairs(obj.status.conditions) do
			if c.type == "Ready" then return {status = "Healthy", message = "is " .. c.status} end end`)},
	} {
		b.Run(tc.name, func(b *testing.B) {
			o := object(b, tc.kind, status)
			for b.Loop() {
				if result, _ := tc.rules.Assess(o); result.Status != Healthy {
					b.Fatal(result)
				}
			}
		})
	}
}

func ExampleRules_Assess() {
	var rules *Rules
	result, _ := rules.Assess(manifest.Object{
		"apiVersion": "v1", "kind": "Service", "spec": map[string]any{"type": "LoadBalancer"},
	})
	fmt.Println(result.Status, result.Message)
	// Output: Progressing Waiting for a load balancer's address
}
