package source

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/Masterminds/semver/v3"
)

// A helmRepository is an index.yaml and the charts that it lists.
type helmRepository struct {
	*repository
	index  memo[struct{}, *chartIndex]
	charts memo[chartKey, *archive]
}

type chartKey struct {
	name, version   string
	passCredentials bool
}

func (h *helmRepository) resolve(ctx context.Context, ref Ref, notBefore time.Time) (Snapshot, error) {
	version, err := chooseVersion(ref, func() ([]string, error) {
		listed, err := h.versions(ctx, ref.Chart, notBefore)
		return versionNames(listed), err
	})
	if err != nil {
		return Snapshot{}, err
	}
	key := chartKey{ref.Chart, version, ref.PassCredentials}
	chart, err := h.charts.once(ctx, key, notBefore, func() (*archive, error) {
		listed, err := h.versions(h.ctx, ref.Chart, notBefore)
		if err != nil {
			return nil, err
		}
		i, err := findVersion(ref.Chart, version, versionNames(listed))
		if err != nil {
			return nil, err
		}
		entry := listed[i] // the archive must not keep the whole list
		return h.newArchive(func(ctx context.Context, r *remote, into *unpacker) error {
			return about("chart "+ref.Chart+" "+version, r.downloadChart(ctx, entry, ref.PassCredentials, into))
		})
	})
	if err != nil {
		return Snapshot{}, err
	}
	return Snapshot{Revision: version, Tree: nodeTree{chart.root}}, nil
}

// chooseVersion returns the version of a chart that a revision stands for. Only a range needs the list.
func chooseVersion(ref Ref, list func() ([]string, error)) (string, error) {
	revision := cmp.Or(ref.Revision, "*")
	wanted := parseRange(revision)
	if wanted == nil {
		return revision, nil
	}
	versions, err := list()
	if err != nil {
		return "", err
	}
	if best := highest(wanted, versions); best != "" {
		return best, nil
	}
	return "", fail(ErrNotFound, "none of the %d versions of %s matches %q",
		len(versions), brief(cmp.Or(ref.Chart, "the artifact")), brief(revision))
}

// findVersion looks a version up as Helm does: as it is written, or else as a range, so that 1.2.3 finds v1.2.3.
func findVersion(chart, version string, versions []string) (int, error) {
	if i := slices.Index(versions, version); i >= 0 {
		return i, nil
	}
	if wanted, err := semver.NewConstraint(version); err == nil {
		if best := highest(wanted, versions); best != "" {
			return slices.Index(versions, best), nil
		}
	}
	return 0, fail(ErrNotFound, "the chart %s has no version %q", brief(chart), brief(version))
}

func versionNames(listed []chartVersion) []string {
	names := make([]string, len(listed))
	for i, v := range listed {
		names[i] = v.Version
	}
	return names
}

func (h *helmRepository) versions(ctx context.Context, chart string, notBefore time.Time) ([]chartVersion, error) {
	index, err := h.index.latest(ctx, struct{}{}, notBefore, func(index *chartIndex) (*chartIndex, error) {
		err := h.call("", downloadTime, func(ctx context.Context, r *remote) (err error) {
			index, err = r.downloadIndex(ctx, index)
			return about("index.yaml", err)
		})
		return index, err
	})
	if err != nil {
		return nil, err
	}
	if len(index.Entries[chart]) == 0 {
		return nil, fail(ErrNotFound, "index.yaml lists no chart %q", brief(chart))
	}
	return index.Entries[chart], nil
}

func (r *remote) downloadIndex(ctx context.Context, previous *chartIndex) (*chartIndex, error) {
	resp, err := r.get(ctx, r.url.JoinPath("index.yaml"), func(req *http.Request) error {
		if previous != nil && previous.etag != "" {
			req.Header.Set("If-None-Match", previous.etag)
		}
		return r.authorize(req)
	})
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotModified && previous != nil {
		return previous, nil
	}
	index, err := readIndex(capped(resp.Body, maxIndexSize, "the file"))
	if err == nil {
		index.etag = resp.Header.Get("ETag")
	}
	return index, err
}

func (r *remote) downloadChart(ctx context.Context, chart chartVersion, passCredentials bool, into *unpacker) error {
	if len(chart.URLs) == 0 {
		return errors.New("index.yaml gives no URL for it")
	}
	relative, err := url.Parse(chart.URLs[0])
	if err != nil {
		return errors.New("its URL in index.yaml is not valid")
	}
	address := r.url.JoinPath("index.yaml").ResolveReference(relative)
	if !relative.IsAbs() {
		address.RawQuery = cmp.Or(address.RawQuery, r.url.RawQuery)
	}
	if address.Scheme == "oci" {
		return r.downloadListedChart(ctx, address, chart.Version, passCredentials, into)
	}
	prepare := r.authorize
	if passCredentials {
		prepare = r.sign
	}
	resp, err := r.get(ctx, address, func(req *http.Request) error {
		// Some servers label a .tgz as compressed in transit, which would have it unzipped here.
		req.Header.Set("Accept-Encoding", "identity")
		return prepare(req)
	})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return into.addTar(resp.Body, true, true)
}

func (h *helmRepository) expire(before time.Time) {
	h.index.expire(before, 0)
	discard(h.charts.expire(before, 0))
}

func (h *helmRepository) forget(ref Ref) {
	discard(h.charts.forget(func(key chartKey, _ time.Time) bool { return key.name == ref.Chart }))
}

func (h *helmRepository) close() {}
