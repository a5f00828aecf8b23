package render

import (
	"bytes"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/plumbcd/plumb/internal/render/tool"
	"github.com/plumbcd/plumb/manifest"
)

// A job keeps its worker only briefly while a server answers. After that it starts again once all is at hand, which
// costs little for a fetch, as that comes before the work, and more for a lookup.
const (
	fetchPatience  = 10 * time.Millisecond
	lookupPatience = 100 * time.Millisecond
)

// runTool has a worker do a job, whose KubeVersion and APIVersions default to the cluster's.
func (p *part) runTool(job tool.Job) ([]manifest.Packed, error) {
	ownVersion, ownAPIs := job.KubeVersion != "", len(job.APIVersions) > 0
	if !ownVersion {
		job.KubeVersion = p.req.KubeVersion
	}
	if !ownAPIs && (job.Helm != nil || job.Kustomize != nil && job.Kustomize.EnableHelm) {
		job.APIVersions = p.req.APIVersions
	}
	job.Dir = p.dir

	outcome, err := p.runUntilServed(&job)
	if _, lasts := errors.AsType[excess](err); lasts {
		outcome = tool.Outcome{ // it could not say what it used
			RanHelm: true, UsedKubeVersion: true, UsedAllAPIs: true, Faults: tool.FaultsOf(fileFault(p.dir.Path, err)),
		}
	} else if err != nil {
		p.volatile = true
		return nil, fileFault(p.dir.Path, err)
	}
	if outcome.RanHelm { // its random values are for this application alone
		p.learn(0, factApp)
		p.learn(0, "NAMESPACE")
	}
	if outcome.UsedKubeVersion && !ownVersion {
		p.learn(0, factKubeVersion)
	}
	if outcome.UsedAllAPIs && !ownAPIs {
		apis := p.req.APIVersions
		p.record.allAPIs = &apis
	}
	if len(outcome.AskedAPIs) > 0 && !ownAPIs {
		if p.record.apis == nil {
			p.record.apis = map[string]bool{}
		}
		for _, api := range outcome.AskedAPIs {
			p.record.apis[api] = slices.Contains(p.req.APIVersions, api)
		}
	}
	return outcome.Manifests, tool.Join(outcome.Faults)
}

func (p *part) runUntilServed(job *tool.Job) (tool.Outcome, error) {
	for {
		var late []tool.Remote
		outcome, err := p.renderer.pool.run(p.ctx, p.RepoURL+" "+p.Chart+p.Path, job, func(call *tool.Call) tool.Reply {
			if call.Op != tool.Obtain && call.Op != tool.Probe {
				return p.read(call)
			}
			if call.Remote.IsLookup() && p.req.Lookup == nil {
				p.warn("the chart calls lookup for a %s, and finds nothing, since "+LookupsOff, call.Remote.Lookup.Kind)
				return tool.Reply{}
			}
			if !p.arrives(call.Remote, len(late) == 0) {
				late = append(late, call.Remote)
				return tool.Reply{Err: "not here yet"}
			}
			if a := p.outside.wait(call.Remote); call.Op == tool.Probe { // a git server answers with an error or a page
				return tool.Reply{Missing: a.err != nil || bytes.HasPrefix(bytes.TrimSpace(a.data), []byte("<"))}
			}
			return p.obtain(call.Remote)
		})
		if len(late) == 0 || err != nil {
			return outcome, err
		}
		for _, remote := range late {
			p.outside.wait(remote)
		}
	}
}

func (b *build) arrives(remote tool.Remote, patient bool) bool {
	a := b.outside.start(remote)
	if patience := fetchPatience; patient {
		if remote.IsLookup() {
			patience = lookupPatience
		}
		select {
		case <-a.done:
		case <-time.After(patience):
		}
	}
	select {
	case <-a.done:
		return true
	default:
		return false
	}
}

// obtain records a remote input that has arrived.
func (b *build) obtain(remote tool.Remote) tool.Reply {
	a := b.outside.wait(remote)
	if a.err != nil {
		b.volatile = true
		return tool.Reply{Err: a.err.Error()}
	}
	if _, known := b.obtained[remote]; !known {
		b.obtained[remote], b.secrets.Forms = len(b.trees), append(b.secrets.Forms, a.secrets.Forms...)
		if a.snapshot.Tree != nil {
			b.trees = append(b.trees, a.snapshot.Tree)
		}
		pinned := remote.Ref.Revision != "" && remote.Ref.Revision == a.snapshot.Revision
		b.record.remotes = append(b.record.remotes, remoteRead{remote, a.sum, pinned})
	}
	return tool.Reply{Tree: b.obtained[remote], Data: a.data}
}

func (b *build) read(call *tool.Call) (reply tool.Reply) {
	var err error
	switch {
	case call.Place.Tree < 0 || call.Place.Tree >= len(b.trees):
		err = fs.ErrInvalid
	case call.Op == tool.Open:
		e, data, openErr := b.open(call.Place)
		reply, err = tool.Reply{Dir: e.Dir, Path: e.Path, Data: data, Missing: errors.Is(openErr, fs.ErrNotExist)}, openErr
	default:
		reply.Files, err = b.chartFiles(call.Place, call.Op == tool.Chart)
	}
	if err != nil {
		return tool.Reply{Err: err.Error(), Missing: reply.Missing}
	}
	return reply
}
