package service

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/plumbcd/plumb/internal/access"
	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/store"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

const (
	// maxLogLine is the length at which a line of a log is cut.
	maxLogLine = 1 << 20
	// defaultMaxPods is how many Pods' logs one request may ask for, unless the settings say otherwise.
	defaultMaxPods = 10
)

// CanReadLogs reports whether the caller may read the logs of an Application's Pods.
func (c *Caller) CanReadLogs(app *argo.Application) bool {
	return c.Can(access.Logs, "get", c.appName(app))
}

// Logs sends the lines of some of an Application's Pods. Unless it follows them, it sends them in the order of time.
// The last entry is marked, and has no content. It ends with an error once the caller could no longer begin it.
func (c *Caller) Logs(ctx context.Context, q api.LogQuery, send func(api.LogEntry) error) error {
	app, err := c.app(ctx, q.AppRef, "get")
	if err != nil {
		return err
	}
	if !c.CanReadLogs(app) {
		return errDenied
	}
	return c.stream(ctx, func(ctx context.Context) error { return c.sendLogs(ctx, app, q, send) })
}

// mayFollow returns why the caller may no longer read the logs of some Pods that a look has found, or nil.
func (c *Caller) mayFollow(l *look, pods []api.Node) error {
	app := c.store.Apps.Get(l.App.Meta.Namespace, l.App.Meta.Name)
	if app == nil || app.Meta.UID != l.App.Meta.UID || !c.CanApp("get", app) || !c.CanReadLogs(app) {
		return errDenied
	}
	now, err := c.open(app)
	if err != nil {
		return err
	}
	defer now.close()
	if now.Rules.Name != l.Rules.Name || now.To.Server != l.To.Server {
		return api.Errorf(api.Aborted, "the Application has moved to another project or cluster; ask again")
	}
	for _, pod := range pods {
		if err := now.Reach(pod.Key()); err != nil {
			return coded(api.PermissionDenied, "", err)
		}
	}
	return nil
}

func (c *Caller) sendLogs(
	ctx context.Context, app *argo.Application, q api.LogQuery, send func(api.LogEntry) error,
) error {
	l, err := c.open(app)
	if err != nil {
		return err
	}
	defer l.close()
	pods, err := l.pods(ctx, q)
	if err = cmp.Or(err, l.learnSecrets(ctx), c.As(c.User).mayFollow(l, pods)); err != nil {
		return err
	}
	l.service.kin.leave(l)
	admitted(ctx)
	changes := c.listen(store.NameOf(&app.Meta))
	defer changes.close()
	var readers sync.WaitGroup
	defer readers.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	readers.Go(func() {
		cancel(c.onRules(ctx, changes.bell, func(now *Caller) error { return now.mayFollow(l, pods) }))
	})
	streams := make([]<-chan api.LogEntry, len(pods))
	for i, pod := range pods {
		lines := make(chan api.LogEntry, 16)
		streams[i] = lines
		readers.Go(func() {
			defer close(lines)
			l.readLog(ctx, pod, q, lines)
		})
	}
	merge, keeps := inTimeOrder, logFilter(q)
	if q.Follow {
		merge = asTheyCome
	}
	for entry := range merge(ctx, streams) {
		if ctx.Err() != nil || !q.UntilTime.IsZero() && entry.TimeStamp.After(q.UntilTime) {
			break
		}
		if entry.Content = l.scrub(entry.Content); keeps(entry.Content) {
			if err := send(entry); err != nil {
				return err
			}
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	last := logEntry("", time.Now(), "")
	last.Last = true
	return send(last)
}

// pods returns the Pods of the tree that a query names, or that are below the objects that it names.
func (l *look) pods(ctx context.Context, q api.LogQuery) (pods []api.Node, err error) {
	if q.PodName != "" {
		q.Group, q.Kind, q.ResourceName = "", kube.Pods.Kind, q.PodName
	}
	nodes := l.nodes(ctx)
	children := childrenOf(nodes)
	var queue []api.Node
	for _, node := range nodes {
		if node.UID != "" && equalIfSet(q.Group, node.Group) && equalIfSet(q.Kind, node.Kind) &&
			equalIfSet(q.Namespace, node.Namespace) && equalIfSet(q.ResourceName, node.Name) {
			queue = append(queue, node)
		}
	}
	if len(queue) == 0 && q.ResourceName != "" {
		named := manifest.Key{Kind: q.Kind, Namespace: q.Namespace, Name: q.ResourceName}
		return nil, invalid("%s not found as part of application %s", named, l.App.Meta.Name)
	}
	for seen := map[string]bool{}; len(queue) > 0; queue = queue[1:] {
		if node := queue[0]; !seen[node.UID] {
			seen[node.UID], queue = true, append(queue, children[node.UID]...)
			if isPod(node.Key()) && (q.Container == "" || q.PodName != "" || slices.Contains(node.Containers, q.Container)) {
				pods = append(pods, node)
			}
		}
	}
	most, err := strconv.Atoi(l.Settings.Setting("server.maxPodLogsToRender"))
	if err != nil {
		most = defaultMaxPods
	}
	if len(pods) > most {
		return nil,
			invalid("max pods to view logs are reached: %d match, and server.maxPodLogsToRender is %d", len(pods), most)
	}
	return pods, nil
}

func logEntry(pod string, at time.Time, content string) api.LogEntry {
	return api.LogEntry{
		PodName: pod, Content: content, TimeStamp: at.UTC(), TimeStampStr: at.UTC().Format(time.RFC3339Nano),
	}
}

// readLog sends a Pod's lines. A failure becomes its last line, so that the other Pods are still heard.
func (l *look) readLog(ctx context.Context, pod api.Node, q api.LogQuery, lines chan<- api.LogEntry) {
	emit := func(at time.Time, content string) {
		select {
		case lines <- logEntry(pod.Name, at, content):
		case <-ctx.Done():
		}
	}
	query := url.Values{
		"timestamps": {"true"}, "follow": {strconv.FormatBool(q.Follow)}, "previous": {strconv.FormatBool(q.Previous)},
		"container": {cmp.Or(append([]string{q.Container}, pod.Containers...)...)},
	}
	if q.TailLines > 0 {
		query.Set("tailLines", strconv.FormatInt(q.TailLines, 10))
	}
	if q.SinceSeconds > 0 {
		query.Set("sinceSeconds", strconv.FormatInt(q.SinceSeconds, 10))
	} else if q.SinceTime > 0 {
		query.Set("sinceTime", time.Unix(q.SinceTime, 0).UTC().Format(time.RFC3339))
	}
	path, _ := kube.Pods.Path(pod.Namespace, pod.Name) // the cluster gave these names
	body, err := l.Writer.Client.Stream(ctx, kube.Request{Path: path + "/log", Query: query, Accept: "*/*"})
	if err != nil {
		emit(time.Now(), err.Error())
		return
	}
	defer body.Close()
	reader := bufio.NewReader(body)
	for line := []byte(nil); ctx.Err() == nil; {
		part, more, err := reader.ReadLine()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				emit(time.Now(), "the log has broken off: "+err.Error())
			}
			return
		}
		if line = append(line, part[:min(len(part), maxLogLine-len(line))]...); more {
			continue
		}
		stamp, content, _ := strings.Cut(string(line), " ")
		at, err := time.Parse(time.RFC3339Nano, stamp)
		if err != nil {
			at, content = time.Now(), string(line) // a word of the kubelet's own
		}
		emit(at, content)
		line = line[:0]
	}
}

func logFilter(q api.LogQuery) func(line string) bool {
	text, inverse := strings.CutPrefix(q.Filter, "!")
	fold := strings.ToLower
	if q.MatchCase {
		fold = func(s string) string { return s }
	}
	text = fold(text)
	return func(line string) bool { return text == "" || strings.Contains(fold(line), text) != inverse }
}

type logLines = func(yield func(api.LogEntry) bool)

// inTimeOrder merges streams that each end, and are each in order.
func inTimeOrder(_ context.Context, streams []<-chan api.LogEntry) logLines {
	type head struct {
		api.LogEntry
		rest <-chan api.LogEntry
	}
	return func(yield func(api.LogEntry) bool) {
		var heads []head
		pull := func(stream <-chan api.LogEntry) {
			if entry, ok := <-stream; ok {
				at, _ := slices.BinarySearchFunc(heads, entry.TimeStamp, func(h head, t time.Time) int {
					return h.TimeStamp.Compare(t)
				})
				heads = slices.Insert(heads, at, head{entry, stream})
			}
		}
		for _, stream := range streams {
			pull(stream)
		}
		for len(heads) > 0 && yield(heads[0].LogEntry) {
			stream := heads[0].rest
			heads = slices.Delete(heads, 0, 1)
			pull(stream)
		}
	}
}

// asTheyCome merges streams that may never end.
func asTheyCome(ctx context.Context, streams []<-chan api.LogEntry) logLines {
	all := make(chan api.LogEntry)
	var open sync.WaitGroup
	for _, stream := range streams {
		open.Go(func() {
			for entry := range stream {
				select {
				case all <- entry:
				case <-ctx.Done():
				}
			}
		})
	}
	go func() { open.Wait(); close(all) }()
	return func(yield func(api.LogEntry) bool) {
		for entry := range all {
			if !yield(entry) {
				return
			}
		}
	}
}
