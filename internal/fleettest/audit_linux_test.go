package fleettest

import (
	"bytes"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// A request is an event of the audit log.
type request struct {
	Verb string `json:"verb"`
	URI  string `json:"requestURI"`
	User struct {
		Name string `json:"username"`
	} `json:"impersonatedUser"`
	Object struct {
		Resource  string `json:"resource"`
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
	} `json:"objectRef"`
	Response struct {
		Code int `json:"code"`
	} `json:"responseStatus"`
	Received time.Time `json:"requestReceivedTimestamp"`
	Ended    time.Time `json:"stageTimestamp"`
}

func (r request) writes() bool {
	return !slices.Contains([]string{"get", "list", "watch"}, r.Verb) && !strings.Contains(r.URI, "dryRun=")
}

func (r request) created() bool { return r.writes() && r.Response.Code == http.StatusCreated }

func (r request) deleted() bool {
	return r.writes() && r.Verb == "delete" && r.Response.Code < http.StatusMultipleChoices
}

// requests returns those of the fleet's processes that have ended, in the order of their arrival.
func (f *fleet) requests() (requests []request) {
	log, err := os.ReadFile(f.auditLog)
	f.check(err)
	ours := []byte(f.control + "-plumb-")
	for line := range bytes.Lines(log) {
		var r request
		// A line may be half written, or cut short by a kill of the server.
		if bytes.Contains(line, ours) && json.Unmarshal(line, &r) == nil && r.User.Name != "" {
			requests = append(requests, r)
		}
	}
	slices.SortFunc(requests, func(a, b request) int { return a.Received.Compare(b.Received) })
	return requests
}

// writesByApp returns the attempts to change each Application or its objects, whether or not they succeeded.
func (f *fleet) writesByApp() map[string][]request {
	writes := map[string][]request{}
	for _, r := range f.requests() {
		if o := r.Object; r.writes() && o.Resource == "applications" {
			writes[o.Name] = append(writes[o.Name], r)
		} else if r.writes() && o.Namespace != f.control {
			writes[o.Namespace] = append(writes[o.Namespace], r)
		}
	}
	return writes
}

func isNotes(name string) bool { return strings.HasPrefix(name, "notes-") }

// verify fails the test if a hook has run twice, or if something was deleted that git still asked for. It returns how
// many hooks and prunes it has seen.
func (f *fleet) verify() (hooks, prunes int) {
	f.t.Helper()
	writes := f.writesByApp()
	for app, name := range f.apps {
		history := f.history[app]
		// These say how often a release had been committed, and replaced, by a moment. A force-push can bring one back.
		count := func(name string, by time.Time, later int) (n int) {
			for i, r := range history[:len(history)-later] {
				if strings.HasSuffix(name, "-"+r.name) && history[i+later].since.Before(by) {
					n++
				}
			}
			return n
		}
		runs, pruned, migrations := map[string]int{}, map[string]int{}, 0
		for _, r := range writes[name] {
			switch o, when := r.Object, r.Received.Format(time.StampMilli); {
			case o.Resource == "pods" && r.created():
				hooks++
				runs[o.Name]++
				if o.Name != "check" {
					migrations++
				}
				if o.Name == "check" && runs[o.Name] > migrations ||
					o.Name != "check" && runs[o.Name] > count(o.Name, r.Ended, 0) {
					f.t.Errorf("%s: the hook %s/%s has run once too often, by %s", when, name, o.Name, r.User.Name)
				}
			case o.Resource != "pods" && r.deleted():
				prunes++
				// Deleting what is already being deleted changes nothing.
				if pruned[o.Name] = runs[o.Name]; !isNotes(o.Name) || pruned[o.Name] > count(o.Name, r.Ended, 1) {
					f.t.Errorf("%s: %s %s/%s was wrongly pruned, by %s", when, o.Resource, name, o.Name, r.User.Name)
				}
			case r.created():
				runs[o.Name]++
			}
		}
	}
	return hooks, prunes
}

// verifyTurns fails the test unless the replicas took turns at each Application: one wrote only while it had a Lease,
// never while another's write was under way, and after another only if it had joined later or the other had gone.
func (f *fleet) verifyTurns() (handOvers int) {
	f.t.Helper()
	var changes []request
	holders := map[string]string{} // by Lease
	for _, r := range f.requests() {
		if r.Object.Resource == "leases" && (r.created() || r.deleted()) {
			if changes = append(changes, r); r.created() {
				holders[r.Object.Name] = r.User.Name
			}
		}
	}
	// joined returns when the writer of a request got the Lease that it had at a moment, or zero if it had none.
	joined := func(r request, moment time.Time) (since time.Time) {
		for _, change := range changes {
			if holders[change.Object.Name] == r.User.Name && change.Received.Before(moment) {
				if since = change.Received; change.deleted() {
					since = time.Time{}
				}
			}
		}
		return since
	}
	for name, writes := range f.writesByApp() {
		last := writes[0]
		for _, r := range writes {
			when, since := r.Received.Format(time.StampMilli), joined(r, r.Received)
			if since.IsZero() {
				f.t.Errorf("%s: %s has no Lease, but sent %s %s", when, r.User.Name, r.Verb, r.URI)
			}
			if last.User.Name != r.User.Name {
				handOvers++
				other := joined(last, last.Received)
				if r.Received.Before(last.Ended) || since.Before(other) && other.Equal(joined(last, r.Received)) {
					f.t.Errorf("%s: %s and %s write for %s at once", when, last.User.Name, r.User.Name, name)
				}
			}
			if last.User.Name != r.User.Name || r.Ended.After(last.Ended) {
				last = r
			}
		}
	}
	return handOvers
}
