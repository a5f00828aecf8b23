package controller

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/push"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/internal/store"
)

// headStart is how long the Applications that a push plainly changes may have the controller to themselves.
const headStart = time.Second

// Pushed looks again at the sources that a push event concerns. The files that the event names decide only the order.
func (c *Controller) Pushed(event push.Event) {
	var (
		now, changed = time.Now(), withFolders(event.Files)
		first        []chan struct{}
		rest         []store.Name
		needsWorker  bool
	)
	for _, app := range c.store.Apps.All() {
		sources := app.Spec.AllSources()
		if !slices.ContainsFunc(sources, func(s argo.Source) bool { return event.Affects(source.RefOf(s, app.Spec.ProjectName())) }) {
			continue
		}
		needsWorker = needsWorker || app.Status.SourceType != "Directory"
		if slices.ContainsFunc(sources, changed.touch) {
			first = append(first, make(chan struct{}))
			c.wake(store.NameOf(&app.Meta), work{notBefore: now, done: first[len(first)-1]})
		} else {
			rest = append(rest, store.NameOf(&app.Meta))
		}
	}
	if needsWorker {
		c.loader.Renderer.Warm()
	}
	go func() {
		awaitAll(first, headStart)
		for _, name := range rest {
			c.wake(name, work{notBefore: now})
		}
	}()
}

func awaitAll(passes []chan struct{}, limit time.Duration) {
	late := time.After(limit)
	for _, done := range passes {
		select {
		case <-done:
		case <-late:
			return
		}
	}
}

// changedPaths holds changed files, and the folders above them.
type changedPaths map[string]bool

func withFolders(files []string) changedPaths {
	changed := changedPaths{}
	for _, file := range files {
		for file = path.Join("/", file); !changed[file]; file = path.Dir(file) {
			changed[file] = true
		}
	}
	return changed
}

// touch reports whether a source's folder or one of its value files has changed.
func (changed changedPaths) touch(s argo.Source) bool {
	if s.Path != "" && changed[path.Join("/", s.Path)] {
		return true
	}
	return s.Helm != nil && slices.ContainsFunc(s.Helm.ValueFiles, func(file string) bool {
		if ref, inRef, _ := strings.Cut(file, "/"); ref == "" || strings.HasPrefix(ref, "$") {
			return changed[path.Join("/", inRef)]
		}
		return changed[path.Join("/", s.Path, file)]
	})
}
