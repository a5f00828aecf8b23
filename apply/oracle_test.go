package apply_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/plumbcd/plumb/apply"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

// agrees checks that git's fields are as the server would store them, and that those which left git are gone.
func (s *story) agrees(o manifest.Object) error {
	live := flatten(o, s.kind)
	for _, path := range s.set.paths() {
		switch {
		case isPosition(path):
			for other := range s.set {
				if isPosition(other) && parentOf(other) == parentOf(path) && s.ideal[other] != "" &&
					s.ideal[path] != "" &&
					(s.ideal[path] < s.ideal[other]) != (live[path] < live[other]) {
					return fmt.Errorf("%s and %s are in the wrong order", path, other)
				}
			}
		case s.set[path] == container && (s.ideal[path] == "" || live[path] == container):
		// Nothing tells a controller's edit from the empty fields that its types add whenever it writes an object back.
		case s.kind.Custom && s.controllers[path] == live[path] && live[path] != container &&
			s.ideal[path] != container && isPadded(parse(live[path]), parse(s.ideal[path])):
		case live[path] != s.ideal[path] && (len(s.theirs) == 0 || live[path] != s.set[path] && !s.isDefault(o, path)):
			return fmt.Errorf("%s is %q, and should be %q", path, live[path], s.ideal[path])
		}
	}
	for _, path := range s.wasSet.paths() {
		if s.set[path] != "" || live[path] == "" || live[path] == s.ideal[path] || isPosition(path) ||
			s.theirs.hasUnder(path) {
			continue
		}
		// What other managers have set may call for a default that git's object alone does not.
		if len(s.theirs) > 0 && !strings.Contains(path, "/serviceAccount") && s.isDefault(o, path) {
			continue
		}
		// Finalizers that came by an update of ours cannot be told from those that Argo CD's controller puts there.
		if strings.HasPrefix(path, "/metadata/finalizers") && slices.ContainsFunc(o.Maps("metadata", "managedFields"),
			func(e manifest.Object) bool {
				return e["manager"] == apply.Manager && e["operation"] == "Update" &&
					e.Get("fieldsV1", "f:metadata", "f:finalizers") != nil
			}) {
			continue
		}
		// The server records no owner for an empty keyed list, so it stays. So may an empty map of annotations.
		if path != "/metadata/annotations" && !live.hasEmptyList(path) {
			return fmt.Errorf("%s has left git, and is still %s", path, live[path])
		}
	}
	return nil
}

// isPadded reports whether live is ideal but for more fields that hold an empty map or list.
func isPadded(live, ideal any) bool {
	switch live := live.(type) {
	case map[string]any:
		ideal, ok := ideal.(map[string]any)
		for name, value := range live {
			_, set := ideal[name]
			ok = ok && (set || text(value) == "{}" || text(value) == "[]")
		}
		for name, value := range ideal {
			ok = ok && isPadded(live[name], value)
		}
		return ok
	case []any:
		ideal, ok := ideal.([]any)
		return ok && slices.EqualFunc(live, ideal, isPadded)
	}
	return text(live) == text(ideal)
}

// isDefault reports whether the server would put a value back if it were taken out.
func (s *story) isDefault(o manifest.Object, path string) bool {
	if flatten(o, s.kind)[path] == "" {
		return false
	}
	segments := strings.Split(path, "/")[1:]
	without := graft(map[string]any(o.Clone()), map[string]any(o), s.kind, segments, true)
	stored, err := s.client.Update(s.ctx, s.resource, without.(map[string]any), kube.WriteOptions{DryRun: true})
	return err == nil && flatten(stored, s.kind)[path] == flatten(o, s.kind)[path]
}

// keptTheirs checks that what others wrote is still there, unless git has a say in it or the server would not have it.
func (s *story) keptTheirs() error {
	live := flatten(s.live, s.kind)
	for _, path := range s.theirs.paths() {
		value := s.theirs[path]
		if live[path] == value && s.set[path] == "" {
			continue
		}
		delete(s.theirs, path)
		if live[path] == value || value == container || value == "" || s.gitDecides(path) {
			continue
		}
		restored := graft(map[string]any(s.live.Clone()), map[string]any(s.before), s.kind,
			strings.Split(path, "/")[1:], false)
		stored, err := s.client.Update(s.ctx, s.resource, restored.(map[string]any), kube.WriteOptions{DryRun: true})
		if err == nil && flatten(stored, s.kind)[path] == value {
			return fmt.Errorf("%s was %s by another manager, and is now %q", path, value, live[path])
		}
	}
	return nil
}

// gitDecides reports whether a path is git's, lies in a value that git sets whole, or in an item that has left git.
// Items that share a key with one of git's are replaced whole.
func (s *story) gitDecides(path string) bool {
	before := flatten(s.before, s.kind)
	// The server would keep a DaemonSet's rollingUpdate beside another type. It goes with its type all the same.
	strategy, _, selected := strings.Cut(path, "/rollingUpdate/")
	if selected && s.ideal[strategy+"/type"] != before[strategy+"/type"] {
		return true
	}
	// A Service's node ports go with its type.
	if strings.HasSuffix(strings.ToLower(path), "nodeport") && s.ideal["/spec/type"] != before["/spec/type"] {
		return true
	}
	// The server keeps serviceAccount and serviceAccountName equal, so no write can blank one and keep the other.
	if strings.HasSuffix(path, "/serviceAccount") && s.set[path+"Name"] != "" {
		return true
	}
	// A value that equals the one in the last-applied annotation cannot be told from it.
	last, _ := manifest.FromJSON([]byte(cmp.Or(s.before.Annotation(lastApplied), "{}")))
	if s.set[path] != "" || flatten(last, s.kind)[path] == before[path] {
		return true
	}
	// Once the server has dropped managedFields, an edit to a field of that annotation looks like a webhook's rewrite.
	if s.before.Get("metadata", "managedFields") == nil && flatten(last, s.kind)[path] != "" {
		return true
	}
	for ; path != ""; path = parentOf(path) {
		item, _, isItem := strings.Cut(path[len(parentOf(path)):], "#")
		first, second := parentOf(path)+item+"#1]", parentOf(path)+item+"#2]"
		whole := s.set[path] != "" && (s.set[path] != container || s.ideal[path] == "")
		left := s.wasSet[first] != "" && s.set[path] == ""
		repeated := s.set[first] != "" && (s.set[second] != "" || before[second] != "")
		if whole || isItem && (left || repeated) {
			return true
		}
	}
	return false
}
