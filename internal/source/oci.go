package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	registry "oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"
)

const (
	chartLayer      = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	oldChartLayer   = "application/tar+gzip"
	maxManifestSize = 4 << 20
	maxTags         = 1_000_000
)

// An ociRepository is a path in a registry: an artifact, or with a chart's name, the charts below it.
type ociRepository struct {
	*repository
	tags     memo[string, []string] // by chart
	digests  memo[string, string]   // by tag
	archives memo[chartKey, *archive]
}

func (o *ociRepository) resolve(ctx context.Context, ref Ref, notBefore time.Time) (Snapshot, error) {
	if ref.Chart == "" && (ref.Revision == "" || ref.Revision == "HEAD") {
		ref.Revision = "latest"
	}
	revision, err := chooseVersion(ref, func() ([]string, error) { return o.versions(ctx, ref.Chart, notBefore) })
	if err == nil && ref.Chart == "" && digest.Digest(revision).Validate() != nil {
		revision, err = o.digest(ctx, revision, notBefore)
	}
	if err != nil {
		return Snapshot{}, err
	}
	key := chartKey{name: ref.Chart, version: revision}
	found, err := o.archives.once(ctx, key, notBefore, func() (*archive, error) {
		found, err := o.download(ref.Chart, revision)
		if errors.Is(err, ErrNotFound) && ref.Chart != "" && isVersion(revision) {
			versions, _ := o.versions(o.ctx, ref.Chart, notBefore) // without them, the first error stands
			if i, err := findVersion(ref.Chart, revision, versions); err == nil {
				return o.download(ref.Chart, versions[i])
			}
		}
		return found, err
	})
	if err != nil {
		return Snapshot{}, err
	}
	return Snapshot{Revision: revision, Tree: nodeTree{found.root}}, nil
}

func (o *ociRepository) download(chart, revision string) (*archive, error) {
	return o.newArchive(func(ctx context.Context, r *remote, into *unpacker) error {
		return r.inRegistry(chart, revision, func(repo *registry.Repository) error {
			return pull(ctx, repo, tagOf(revision), chart != "", into)
		})
	})
}

// tagOf returns the tag of a version. A tag cannot hold a plus sign.
func tagOf(version string) string { return strings.ReplaceAll(version, "+", "_") }

func (o *ociRepository) versions(ctx context.Context, chart string, notBefore time.Time) ([]string, error) {
	return o.tags.latest(ctx, chart, notBefore, func([]string) (versions []string, err error) {
		err = o.call("", lookupTime, func(ctx context.Context, r *remote) error {
			return r.inRegistry(chart, "", func(repo *registry.Repository) error {
				return repo.Tags(ctx, "", func(page []string) error {
					for _, tag := range page {
						if version := strings.ReplaceAll(tag, "_", "+"); isVersion(version) {
							versions = append(versions, version)
						}
					}
					if len(versions) > maxTags {
						return fmt.Errorf("it has more than the limit of %d tags", maxTags)
					}
					return nil
				})
			})
		})
		return versions, err
	})
}

func (o *ociRepository) digest(ctx context.Context, tag string, notBefore time.Time) (string, error) {
	return o.digests.latest(ctx, tag, notBefore, func(string) (string, error) {
		var found ocispec.Descriptor
		err := o.call("", lookupTime, func(ctx context.Context, r *remote) error {
			return r.inRegistry("", tag, func(repo *registry.Repository) (err error) {
				found, err = repo.Resolve(ctx, tagOf(tag))
				return err
			})
		})
		return found.Digest.String(), err
	})
}

// inRegistry calls use with the repository of a chart, or of the artifact if chart is empty.
func (r *remote) inRegistry(chart, revision string, use func(*registry.Repository) error) error {
	if slices.Contains(strings.Split(chart, "/"), "..") {
		return errors.New(`a chart's name must not contain ".."`)
	}
	repo, err := registry.NewRepository(path.Join(r.url.Host, r.url.Path, chart))
	if err != nil {
		return err
	}
	repo.PlainHTTP = r.url.Scheme == "http"
	repo.Client = &auth.Client{
		Client: r.client(), Cache: r.registryTokens, Header: http.Header{"User-Agent": {"plumb"}},
		Credential: func(ctx context.Context, host string) (auth.Credential, error) {
			if host != repo.Reference.Host() {
				return auth.EmptyCredential, nil
			}
			username, password, bearer, err := r.secretFor(ctx)
			return auth.Credential{Username: username, Password: password, AccessToken: bearer}, err
		},
	}
	err = use(repo)
	if refusal, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		err = statusError(refusal.StatusCode)
	} else if errors.Is(err, auth.ErrBasicCredentialNotFound) {
		err = statusError(http.StatusUnauthorized)
	} else if errors.Is(err, errdef.ErrNotFound) {
		err = statusError(http.StatusNotFound)
	}
	return about(strings.TrimSpace(cmp.Or(chart, "artifact")+" "+revision), err)
}

// pull unpacks the one layer of an artifact that holds files.
func pull(ctx context.Context, repo *registry.Repository, reference string, isChart bool, into *unpacker) error {
	described, body, err := repo.FetchReference(ctx, reference)
	if err != nil {
		return err
	}
	defer body.Close()
	if described.Size > maxManifestSize {
		return tooLarge("the manifest", maxManifestSize)
	}
	data, err := content.ReadAll(body, described)
	if err != nil {
		return err
	}
	var manifest ocispec.Manifest
	if err := json.Unmarshal(data, &manifest); err != nil {
		return err
	}
	types := []string{chartLayer, ocispec.MediaTypeImageLayer, ocispec.MediaTypeImageLayerGzip}
	if isChart {
		types = []string{chartLayer, oldChartLayer}
	}
	layers := slices.DeleteFunc(manifest.Layers, func(l ocispec.Descriptor) bool {
		return !slices.Contains(types, l.MediaType)
	})
	if len(layers) != 1 {
		return fmt.Errorf("it must have one layer of type %s, but has %d", strings.Join(types, " or "), len(layers))
	}
	layer := layers[0]
	if layer.Size > into.limit {
		return tooLarge("the layer", into.limit)
	}
	blob, err := repo.Fetch(ctx, layer)
	if err != nil {
		return err
	}
	defer blob.Close()
	verified := content.NewVerifyReader(blob, layer)
	err = into.addTar(verified, strings.HasSuffix(layer.MediaType, "gzip"), isChart || layer.MediaType == chartLayer)
	if err != nil {
		return err
	}
	return verified.Verify()
}

// downloadListedChart pulls a chart that an index.yaml places in a registry.
func (r *remote) downloadListedChart(
	ctx context.Context, address *url.URL, version string, passCredentials bool, into *unpacker,
) error {
	a := r.access
	if !passCredentials && !strings.EqualFold(address.Host, r.url.Host) {
		a.credentials = a.anonymous()
	}
	other := newRemote(r.store, address, a)
	defer other.close()
	return other.inRegistry("", version, func(repo *registry.Repository) error {
		return pull(ctx, repo, cmp.Or(repo.Reference.Reference, tagOf(version)), true, into)
	})
}

func (o *ociRepository) expire(before time.Time) {
	o.tags.expire(before, 0)
	o.digests.expire(before, 0)
	discard(o.archives.expire(before, 0))
}

func (o *ociRepository) forget(ref Ref) {
	discard(o.archives.forget(func(key chartKey, _ time.Time) bool { return key.name == ref.Chart && key.name != "" }))
}

func (o *ociRepository) close() {}
