package web

import (
	"cmp"
	"context"
	"slices"

	"github.com/plumbcd/plumb/internal/action"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/service"
	"github.com/plumbcd/plumb/manifest"
)

// An objectView is the panel of one object in the tree.
type objectView struct {
	*branch
	Tab, Error               string
	Gone, HasPods, MayDelete bool
	// Page is the object's own page, if it is an Application.
	Page    string
	Actions []action.Action

	YAML   capped[codeLine]
	Diffs  capped[api.ResourceDiff]
	Events capped[api.Event]
	Log    *logView
}

// objectRef returns the object that the parameter "node" names.
func (x *request) objectRef() api.ResourceRef {
	o := parseNode(x.Field("node"))
	return api.ResourceRef{AppRef: x.appRef(), Group: o.Group, Kind: o.Kind, Namespace: o.Namespace, ResourceName: o.Name}
}

func (s *subject) object(ctx context.Context, objects *forest, ref api.ObjectRef) *objectView {
	b := objects.byKey[ref.Key()]
	if b == nil {
		return &objectView{branch: &branch{Node: api.Node{ObjectRef: ref}}, Gone: true}
	}
	o := &objectView{branch: b, Tab: s.Field("tab"), Log: s.log(b)}
	o.HasPods = o.Log.Pods > 0
	if b.Key().GroupKind() == argo.Applications.GroupKind() {
		o.Page = placeOf("applications", b.Namespace, b.Name).Path
	}
	if b.UID != "" {
		o.MayDelete = s.Caller.CanResource("delete", s.App, b.Key())
		actions, _ := s.Caller.Actions(ctx, s.objectRef()) // a faulty script leaves the rest of the panel useful
		o.Actions = slices.DeleteFunc(actions.Actions, func(a action.Action) bool {
			return a.Disabled || !s.May(service.ActionRule(b.Key(), a.Name))
		})
	}
	var err error
	switch {
	case o.Tab == "diff" && b.Status.Kind != "":
		o.Diffs, err = s.diffs(ctx, ref)
	case o.Tab == "events" && b.UID != "":
		o.Events, err = newestEvents(s.Caller.Events(ctx, api.EventQuery{
			AppRef: s.ref, ResourceNamespace: b.Namespace, ResourceName: b.Name, ResourceUID: b.UID,
		}))
	case o.Tab == "logs" && o.HasPods:
	default:
		o.Tab = "manifest"
		o.YAML, err = s.manifest(ctx, b)
	}
	o.Error = explain(err)
	return o
}

func (s *subject) query(o api.ObjectRef) api.ResourceQuery {
	q := s.ref.Resources()
	q.Group, q.Kind, q.Namespace, q.Name = o.Group, o.Kind, o.Namespace, o.Name
	return q
}

// manifest returns an object as the cluster has it, or else as the source wants it.
func (s *subject) manifest(ctx context.Context, b *branch) (lines capped[codeLine], err error) {
	var found api.Resource
	if b.UID != "" {
		found, err = s.Caller.GetResource(ctx, s.objectRef())
	} else if list, failed := s.Caller.ManagedResources(ctx, s.query(b.ObjectRef)); failed != nil || len(list.Items) == 0 {
		err = cmp.Or(failed, invalid("the cluster has no such object now"))
	} else {
		found.Manifest = list.Items[0].TargetState
	}
	if err != nil {
		return lines, err
	}
	o, err := manifest.FromJSON([]byte(found.Manifest))
	if err != nil {
		return lines, err
	}
	o.Delete("metadata", "managedFields")
	text, err := o.YAML()
	return codeLines(string(text)), err
}

type logView struct {
	Here       place
	Stream     string
	Pods       int
	Containers []string
	Allowed    bool
}

// log describes the log of the Pods in a branch. The stream's address changes with the Pods, so it follows a rollout.
func (s *subject) log(b *branch) *logView {
	view := &logView{Here: s.Here, Allowed: s.Caller.CanReadLogs(s.App)}
	var pods []string
	b.walk(func(b *branch) {
		if b.Group == "" && b.Kind == "Pod" && b.UID != "" {
			pods = append(pods, b.UID+b.Fact("Restart Count")+b.Fact("Containers"))
			view.Containers = append(view.Containers, b.Containers...)
		}
	})
	slices.Sort(pods)
	slices.Sort(view.Containers)
	view.Pods, view.Containers = len(pods), slices.Compact(view.Containers)
	stream := s.Home.Below("log").Set("pods", digest(pods))
	for _, name := range []string{"node", "container", "grep", "previous", "tail"} {
		stream = stream.Set(name, s.Field(name))
	}
	view.Stream = stream.With()
	return view
}
