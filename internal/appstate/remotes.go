package appstate

import (
	"context"
	"time"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/project"
	"github.com/plumbcd/plumb/internal/render"
	"github.com/plumbcd/plumb/internal/source"
)

// allowRemotes lets a render get chart dependencies, remote bases and value files. With hard, charts are
// downloaded again.
func (sc *Scope) allowRemotes(request *render.Request, notBefore time.Time, hard bool) {
	sources := sc.session.loader.Sources
	request.Download = func(ctx context.Context, url string) ([]byte, error) {
		return sources.ValueFile(ctx, url, notBefore)
	}
	request.Fetch = func(ctx context.Context, ref source.Ref) (snapshot source.Snapshot, err error) {
		if ref.URL, err = sources.ExpandAlias(ref.URL, ref.Project); err != nil {
			return snapshot, err
		}
		// As in Argo CD, a public dependency needs no entry in sourceRepos. But only an entry unlocks credentials.
		ref.Anonymous = sc.Rules.PermitsSource(ref.URL) != nil
		if err := sc.Rules.Verifiable(argo.Source{RepoURL: ref.URL, Chart: ref.Chart}); err != nil {
			return snapshot, err
		}
		if hard {
			sources.Forget(ref)
		}
		return sources.Resolve(ctx, ref, notBefore)
	}
}

// Commit describes a revision of a source, if the Application's project permits that source.
func (l *Loader) Commit(ctx context.Context, app *argo.Application, s argo.Source, revision string) (source.Metadata, error) {
	rules, err := project.Resolve(app.Spec.ProjectName(), l.Store.Project, l.Store.Installation())
	if err == nil {
		err = rules.PermitsSource(s.RepoURL)
	}
	if err != nil {
		return source.Metadata{}, err
	}
	ref := source.RefOf(s, rules.Name)
	ref.Revision = revision
	return l.Sources.Metadata(ctx, ref)
}
