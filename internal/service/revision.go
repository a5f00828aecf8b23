package service

import (
	"context"
	"strings"
	"time"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/appstate"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/project"
	"github.com/plumbcd/plumb/manifest"
)

// sourceOf returns the source that a question about a revision means.
func (c *Caller) sourceOf(ctx context.Context, q api.GetRevision) (rules *project.Rules, one argo.Source, err error) {
	app, err := c.app(ctx, q.AppRef, "get")
	if err != nil {
		return nil, one, err
	}
	from := appstate.Wanted(app)
	if q.VersionID != nil {
		if from, err = deployment(app, *q.VersionID); err != nil {
			return nil, one, err
		}
	}
	sources := from.AllSources()
	if q.SourceIndex < 0 || q.SourceIndex >= len(sources) {
		return nil, one, invalid("source index %d not found because there are only %d sources", q.SourceIndex, len(sources))
	}
	rules, err = c.rules(app)
	return rules, sources[q.SourceIndex], err
}

// RevisionMetadata describes a commit of one of an Application's sources.
func (c *Caller) RevisionMetadata(ctx context.Context, q api.GetRevision) (*api.RevisionMetadata, error) {
	rules, one, err := c.sourceOf(ctx, q)
	if err != nil {
		return nil, err
	} else if one.Chart != "" || strings.HasPrefix(one.RepoURL, "oci://") {
		return nil, invalid("the source is no git repository, so it has no commits")
	}
	ref, err := refOf(rules, one, q.Revision)
	if err != nil {
		return nil, err
	}
	commit, err := c.loader.Sources.Metadata(ctx, ref)
	return &api.RevisionMetadata{
		Author: commit.Author, Date: commit.Date.UTC(), Tags: commit.Tags, Message: commit.Message,
	}, err
}

// ChartDetails describes a version of an Application's chart.
func (c *Caller) ChartDetails(ctx context.Context, q api.GetRevision) (*api.ChartDetails, error) {
	rules, one, err := c.sourceOf(ctx, q)
	if err != nil {
		return nil, err
	} else if one.Chart == "" {
		return nil, invalid("the source names no chart")
	}
	snapshot, err := c.snapshot(ctx, rules, one, q.Revision, time.Time{})
	if err != nil {
		return nil, err
	}
	const file = "Chart.yaml"
	text, err := snapshot.Tree.ReadFile(file)
	if err != nil {
		return nil, err
	}
	value, err := manifest.DecodeValue(file, text)
	fields, _ := value.(map[string]any)
	chart := manifest.Object(fields)
	details := &api.ChartDetails{Description: chart.String("description"), Home: chart.String("home")}
	for _, maintainer := range chart.Maps("maintainers") {
		name := maintainer.String("name")
		if email := maintainer.String("email"); email != "" {
			name = strings.TrimSpace(name + " <" + email + ">")
		}
		details.Maintainers = append(details.Maintainers, name)
	}
	return details, err
}
