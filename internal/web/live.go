package web

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/reply"
	"github.com/plumbcd/plumb/internal/service"
)

const (
	// changePace is the least time between two reports of a change.
	changePace = 200 * time.Millisecond
	// defaultTail is how many past lines of each Pod a log begins with.
	defaultTail = 500
)

// stream sends what produce emits as server-sent events of JSON. The last event is "end", with any error's message.
func (x *request) stream(produce func(ctx context.Context, emit func(any)) error) (*page, error) {
	out := reply.NewStream(x.w, true)
	defer out.Close()
	ctx, cancel := context.WithCancel(x.ctx)
	defer cancel()
	write := func(text string) {
		if out.Write(text) != nil {
			cancel()
		}
	}
	emit := func(name string, value any) {
		data, _ := json.Marshal(value, jsontext.AllowInvalidUTF8(true)) // it is plain data
		write(fmt.Sprintf("event: %s\ndata: %s\n\n", name, data))
	}
	write("retry: 2000\n\n")
	emit("end", explain(produce(ctx, func(value any) { emit("message", value) })))
	return nil, nil
}

// explain returns the message of an error, or "".
func explain(err error) string {
	if err == nil {
		return ""
	}
	return service.Explain(err).Message
}

// A bell says that something has happened since it was last heard.
type bell chan struct{}

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// rings returns a receiver for a watch, which rings at each event.
func rings[E any](bells ...bell) func(E) error {
	return func(E) error {
		for _, b := range bells {
			b.ring()
		}
		return nil
	}
}

// changes tells the browser whenever watch rings, and once at the start for what has changed since the page was made.
// The events hold no data: the browser asks for its page again, at the pace that it can take.
func (x *request) changes(watch func(context.Context, bell) error) (*page, error) {
	return x.stream(func(ctx context.Context, emit func(any)) error {
		changed, ended := make(bell, 1), make(chan error, 1)
		go func() { ended <- guarded(func() error { return watch(ctx, changed) }) }()
		for changed.ring(); ; {
			select {
			case <-changed:
				emit("changed")
				time.Sleep(changePace)
			case err := <-ended:
				return err
			}
		}
	})
}

func watchApps(x *request) (*page, error) {
	return x.changes(func(ctx context.Context, changed bell) error {
		return x.Caller.WatchApps(ctx, selection(x.Here), rings[api.AppEvent](changed))
	})
}

func watchApp(x *request) (*page, error) {
	ref := x.appRef()
	return x.changes(func(ctx context.Context, changed bell) error {
		var tree sync.WaitGroup
		defer tree.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		edited := make(bell, 1)
		tree.Go(func() {
			for {
				select {
				case <-edited:
				case <-ctx.Done():
					return
				}
				// The page itself says why an Application has no tree. Its next change may mend that.
				_ = guarded(func() error { return x.Caller.WatchTree(ctx, ref.Resources(), rings[*api.Tree](changed)) })
			}
		})
		q := api.AppQuery{Name: ref.Name, AppNamespace: ref.AppNamespace}
		return x.Caller.WatchApps(ctx, q, rings[api.AppEvent](edited, changed))
	})
}

func watchSets(x *request) (*page, error) {
	q := api.SetQuery{Name: x.Field("name"), Namespace: x.Field("namespace")}
	return x.changes(func(ctx context.Context, changed bell) error {
		return x.Caller.WatchSets(ctx, q, rings[api.SetEvent](changed))
	})
}

func streamLog(x *request) (*page, error) {
	q := api.LogQuery{
		ResourceRef: x.objectRef(), Container: x.Field("container"), Filter: x.Field("grep"), TailLines: defaultTail,
		Previous: x.On("previous"), Follow: !x.On("previous"),
	}
	if lines, err := strconv.ParseInt(x.Field("tail"), 10, 64); err == nil && lines > 0 {
		q.TailLines = lines
	}
	return x.stream(func(ctx context.Context, emit func(any)) error {
		return x.Caller.Logs(ctx, q, func(entry api.LogEntry) error {
			if !entry.Last {
				emit(entry)
			}
			return nil
		})
	})
}
