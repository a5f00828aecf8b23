package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plumbcd/plumb/health"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/sandbox"
	"github.com/plumbcd/plumb/kube"
)

// tour takes the examples through their first sync, a fix and an upgrade.
func (d *demo) tour(ctx context.Context) error {
	for _, step := range []func(context.Context) error{d.showFirstSync, d.showFix, d.showUpgrade} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	fmt.Printf("\nAll %d applications are Synced and Healthy.\n", len(examples))
	return nil
}

func (d *demo) showFirstSync(ctx context.Context) error {
	fmt.Printf("\n1. Creating %d ordinary Argo CD Applications. The last five are cases that trouble its diff.\n\n",
		len(examples))
	head, err := d.repo.push("Add the examples")
	if err != nil {
		return err
	}
	start := time.Now()
	for _, e := range examples {
		if err := d.applyApplication(ctx, e.name); err != nil {
			return err
		}
	}
	for _, e := range examples {
		if e.name == broken {
			err = d.showError(ctx, e, start)
		} else {
			_, err = d.show(ctx, e, start, func(s argo.Status) error { return settled(s, head) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) showError(ctx context.Context, e example, start time.Time) error {
	namesFile := func(message string) bool { return strings.Contains(message, filepath.Base(fix.file)) }
	status, err := d.show(ctx, e, start, func(s argo.Status) error {
		if !slices.ContainsFunc(messages(s), namesFile) {
			return fmt.Errorf("no message names %s: %q", fix.file, messages(s))
		}
		return nil
	})
	if err != nil {
		return err
	}
	all := messages(status)
	fmt.Printf("\n   That one is wrong on purpose. Plumb applies none of it, and says:\n\n   %s\n",
		all[slices.IndexFunc(all, namesFile)])
	return nil
}

func (d *demo) showFix(ctx context.Context) error {
	fmt.Printf("\n2. Pushing the fix: %s\n\n", fix.new)
	start := time.Now()
	head, err := d.repo.push("Quote the flag", fix)
	if err != nil {
		return err
	}
	fixed := examples[slices.IndexFunc(examples, func(e example) bool { return e.name == broken })]
	_, err = d.show(ctx, fixed, start, func(s argo.Status) error { return settled(s, head) })
	return err
}

func (d *demo) showUpgrade(ctx context.Context) error {
	fmt.Print("\n3. Changing the other four cases: the image, the CRD, the free-form values and the variable.\n\n")
	start := time.Now()
	head, err := d.repo.push("Upgrade", upgrades...)
	if err != nil {
		return err
	}
	if err := d.applyApplication(ctx, "values-object", "size: 10Mi", "size: 20Mi"); err != nil {
		return err
	}
	for _, e := range examples {
		live := func(s argo.Status) error { return errors.Join(settled(s, head), d.verify(ctx, e)) }
		if _, err := d.show(ctx, e, start, live); err != nil {
			return err
		}
	}
	return nil
}

// applyApplication applies an example's Application, with pairs of old and new text replaced.
func (d *demo) applyApplication(ctx context.Context, name string, oldNew ...string) error {
	text, err := os.ReadFile(filepath.Join(sandbox.Root(), "examples", "applications", name+".yaml"))
	if err != nil {
		return err
	}
	replacer := strings.NewReplacer(append(oldNew, exampleURL, d.repo.server.URL)...)
	_, err = d.cluster.Apply(ctx, "demo", controlNamespace, replacer.Replace(string(text)))
	return err
}

// show waits until an Application's status passes a check, and prints it.
func (d *demo) show(
	ctx context.Context, e example, start time.Time, check func(argo.Status) error,
) (argo.Status, error) {
	var app argo.Application
	err := sandbox.Await(ctx, func() error {
		data, err := d.read(ctx, argo.Applications.GroupVersionKind, controlNamespace, e.name)
		if err != nil {
			return err
		}
		app = argo.Application{}
		if err := json.Unmarshal(data, &app); err != nil {
			return err
		}
		return check(app.Status)
	})
	if err != nil {
		return app.Status, fmt.Errorf("application %s: %w", e.name, err)
	}
	fmt.Printf("   %-19s %-9s %-8s %4.1f s   %s\n",
		e.name, app.Status.Sync.Status, app.Status.Health.Status, time.Since(start).Seconds(), e.about)
	return app.Status, nil
}

func (d *demo) verify(ctx context.Context, e example) error {
	data, err := d.read(ctx, e.kind, e.name, e.object)
	if err == nil && !bytes.Contains(data, []byte(e.holds)) {
		return fmt.Errorf("the live %s %s does not hold %s", e.kind.Kind, e.object, e.holds)
	}
	return err
}

func (d *demo) read(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) ([]byte, error) {
	resource, err := d.cluster.Client.Resource(ctx, kind)
	if err != nil {
		return nil, err
	}
	return d.cluster.Client.Call(ctx, resource, namespace, name, kube.Request{})
}

// settled returns an error unless an Application is Synced to a commit and Healthy, with no error condition.
func settled(s argo.Status, commit string) error {
	if s.Sync.Status == argo.Synced && s.Sync.Revision == commit && s.Health.Status == string(health.Healthy) &&
		!slices.ContainsFunc(s.Conditions, argo.Condition.IsError) {
		return nil
	}
	return fmt.Errorf("it is %q at %.7s and %q, not Synced at %.7s and Healthy: %q",
		s.Sync.Status, s.Sync.Revision, s.Health.Status, commit, messages(s))
}

func messages(s argo.Status) []string {
	var all []string
	for _, condition := range s.Conditions {
		all = append(all, condition.Message)
	}
	if s.OperationState != nil {
		all = append(all, s.OperationState.Message)
	}
	return all
}
