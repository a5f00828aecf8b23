package kube

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/url"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// An EventType is a step in following a selection.
type EventType int

// A list is reported as Listing, a Put for each object, and Listed. An object that no Put between the two named is gone.
const (
	Listing EventType = iota
	Put
	Listed
	Deleted
	Failed  // a list or watch has failed, and will be tried again
	Resumed // the watch works again after Failed, and has missed nothing
)

// An Event is one thing that a follower learns.
type Event struct {
	Type   EventType
	Object Header // for Put and Deleted; for Listed, only the list's resourceVersion
	JSON   []byte // for Put and Deleted; the receiver's to keep
	Err    error  // for Failed
}

// A Header is the little of an object's metadata that says which object it is, and whose.
type Header struct {
	Namespace       string            `json:"namespace"`
	Name            string            `json:"name"`
	UID             string            `json:"uid"`
	ResourceVersion string            `json:"resourceVersion"`
	Created         string            `json:"creationTimestamp"`
	Labels          map[string]string `json:"labels"`
	Annotations     map[string]string `json:"annotations"`
	Owners          []Owner           `json:"ownerReferences"`
}

// An Owner is an entry of ownerReferences.
type Owner struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	UID        string `json:"uid"`
}

// ReadHeader reads the header from an object's JSON.
func ReadHeader(object []byte) (Header, error) {
	var o struct {
		Metadata Header `json:"metadata"`
	}
	err := json.Unmarshal(object, &o, lenient)
	return o.Metadata, err
}

// Follow lists a selection and then watches it until ctx ends, calling handle with one event at a time.
// Unlike an informer it hands over the server's JSON undecoded, so the receiver chooses what is worth decoding.
func (c *Client) Follow(ctx context.Context, s Selection, handle func(Event)) {
	f := follower{client: c, selection: s, handle: handle}
	initial := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.3, Steps: 10, Cap: 10 * time.Second}
	backoff := initial
	for ctx.Err() == nil {
		started := time.Now()
		err := f.pass(ctx)
		if time.Since(started) > backoff.Cap {
			backoff = initial
		}
		switch {
		case ctx.Err() != nil:
			return
		case apierrors.IsResourceExpired(err), apierrors.IsGone(err),
			apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge):
			f.version = ""
		case err != nil:
			f.failed = true
			handle(Event{Type: Failed, Err: err})
		}
		select {
		case <-ctx.Done():
		case <-time.After(backoff.Step()):
		}
	}
}

type follower struct {
	client    *Client
	selection Selection
	handle    func(Event)
	version   string // where the watch goes on; empty if a list must come first
	failed    bool
}

func (f *follower) pass(ctx context.Context) error {
	if f.version == "" {
		f.handle(Event{Type: Listing})
		version, err := f.client.Each(ctx, f.selection, func(object []byte) error {
			header, err := ReadHeader(object)
			if err == nil {
				f.handle(Event{Type: Put, Object: header, JSON: object})
			}
			return err
		})
		if err != nil {
			return err
		}
		f.version, f.failed = version, false
		f.handle(Event{Type: Listed, Object: Header{ResourceVersion: version}})
	}
	return f.watch(ctx)
}

func (f *follower) watch(ctx context.Context) error {
	seconds := 600 + rand.IntN(600) //nolint:gosec // only spreads out reconnections
	ctx, cancel := context.WithTimeout(ctx, time.Duration(seconds)*time.Second+requestLimit)
	defer cancel()
	request, err := f.selection.request(url.Values{
		"watch": {"1"}, "allowWatchBookmarks": {"true"}, "resourceVersion": {f.version},
		"timeoutSeconds": {strconv.Itoa(seconds)},
	}, "PartialObjectMetadata")
	if err != nil {
		return err
	}
	stream, err := f.client.Stream(ctx, request)
	if err != nil {
		return err
	}
	defer stream.Close()
	if f.failed {
		f.failed = false
		f.handle(Event{Type: Resumed})
	}
	// The server ends each event with a newline, and writes none inside one.
	for lines := bufio.NewReader(stream); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := f.dispatch(line); err != nil {
			return err
		}
	}
}

func (f *follower) dispatch(line []byte) error {
	var event struct {
		Type   string         `json:"type"`
		Object jsontext.Value `json:"object"`
	}
	if err := json.Unmarshal(line, &event, lenient); err != nil {
		return err
	}
	if event.Type == "ERROR" {
		var status metav1.Status
		if err := json.Unmarshal(event.Object, &status, lenient); err != nil {
			return err
		}
		return &apierrors.StatusError{ErrStatus: status}
	}
	header, err := ReadHeader(event.Object)
	if err != nil {
		return err
	}
	f.version = header.ResourceVersion
	switch event.Type {
	case "ADDED", "MODIFIED":
		f.handle(Event{Type: Put, Object: header, JSON: event.Object})
	case "DELETED":
		f.handle(Event{Type: Deleted, Object: header, JSON: event.Object})
	}
	return nil
}

// Newer reports whether resourceVersion a is later than b, of one resource. Kubernetes guarantees that they are
// ordered as numbers, except in some aggregated APIs; there, any other version counts as later.
func Newer(a, b string) bool {
	x, errA := strconv.ParseUint(a, 10, 64)
	y, errB := strconv.ParseUint(b, 10, 64)
	if errA != nil || errB != nil {
		return a != b
	}
	return x > y
}
