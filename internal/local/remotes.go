package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"helm.sh/helm/v4/pkg/helmpath"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
)

// remotes fetches other repositories and charts, with the logins that the user's git, Helm and Docker have.
type remotes struct {
	mu      sync.Mutex
	store   *source.Store
	logins  map[string]argo.Config
	scratch []string

	snapshots sync.Map // source.Ref → func() (source.Snapshot, error)
}

func (r *remotes) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.store != nil {
		r.store.Close()
	}
	for _, dir := range r.scratch {
		_ = os.RemoveAll(dir) // it is a temporary folder
	}
}

// open returns the store, which knows the login for an OCI registry if one is named.
func (r *remotes) open(ctx context.Context, registry string) *source.Store {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.store == nil {
		r.store = source.NewStore("", source.Options{AllowLocal: true, Logger: slog.New(slog.DiscardHandler)})
		r.logins = helmLogins()
	}
	if _, known := r.logins[registry]; !known && registry != "" {
		r.logins[registry] = registryLogin(ctx, registry)
	}
	r.store.Configure(&argo.Installation{Secrets: maps.Clone(r.logins)})
	return r.store
}

func login(kind string, data map[string]string) argo.Config {
	return argo.Config{Labels: map[string]string{argo.SecretTypeLabel: kind}, Data: data}
}

// helmLogins returns what `helm repo add` has stored.
func helmLogins() map[string]argo.Config {
	data, _ := os.ReadFile(cmp.Or(os.Getenv("HELM_REPOSITORY_CONFIG"), helmpath.ConfigPath("repositories.yaml")))
	value, _ := manifest.DecodeValue("", data) // without the file, public repositories still work
	file, _ := value.(map[string]any)
	logins := map[string]argo.Config{}
	for i, repo := range manifest.Object(file).Maps("repositories") {
		logins["helm "+strconv.Itoa(i)] = login("repository", map[string]string{
			"type": "helm", "name": repo.String("name"), "url": repo.String("url"),
			"username": repo.String("username"), "password": repo.String("password"),
			"insecure": strconv.FormatBool(repo.Bool("insecure_skip_tls_verify")),
		})
	}
	return logins
}

// registryLogin returns what `helm registry login` or `docker login` has stored, if anything.
func registryLogin(ctx context.Context, registry string) argo.Config {
	var options credentials.StoreOptions
	helm, _ := credentials.NewStore(
		cmp.Or(os.Getenv("HELM_REGISTRY_CONFIG"), helmpath.ConfigPath("registry", "config.json")), options)
	docker, _ := credentials.NewStoreFromDocker(options)
	for _, store := range []*credentials.DynamicStore{helm, docker} {
		if store == nil {
			continue
		}
		if found, _ := credentials.Credential(store)(ctx, registry); found.Password != "" {
			return login("repo-creds", map[string]string{
				"url": registry, "username": found.Username, "password": found.Password,
			})
		}
	}
	return argo.Config{}
}

func (r *remotes) download(ctx context.Context, url string) ([]byte, error) {
	return r.open(ctx, "").ValueFile(ctx, url, time.Time{})
}

// fetch gets each ref once. If dir is set, it is a clone of the repository that may have the revision.
func (r *remotes) fetch(ctx context.Context, ref source.Ref, dir string) (source.Snapshot, error) {
	ref.Project = ""
	once, _ := r.snapshots.LoadOrStore(ref, sync.OnceValues(func() (source.Snapshot, error) {
		if dir != "" {
			if snapshot, err := source.LocalCommit(dir, ref.Revision); err == nil {
				return snapshot, nil
			}
		}
		return r.resolve(ctx, ref)
	}))
	return once.(func() (source.Snapshot, error))()
}

func (r *remotes) resolve(ctx context.Context, ref source.Ref) (source.Snapshot, error) {
	registry := ""
	if name, isOCI := strings.CutPrefix(ref.URL, "oci://"); isOCI || ref.Chart != "" && !strings.Contains(name, "://") {
		registry, _, _ = strings.Cut(name, "/")
	}
	address, err := source.ParseURL(ref.URL)
	isGit := err == nil && registry == "" && ref.Chart == ""
	if isGit && address.Scheme == "ssh" {
		return r.fetchWithGit(ctx, ref)
	}
	snapshot, err := r.open(ctx, registry).Resolve(ctx, ref, time.Time{})
	if err != nil && isGit && (address.Scheme == "https" || address.Scheme == "http") {
		if private, gitErr := r.fetchWithGit(ctx, ref); gitErr == nil {
			return private, nil
		} else if errors.Is(err, source.ErrDenied) {
			err = gitErr
		}
	}
	return snapshot, err
}

// fetchWithGit leaves a fetch to the user's git, which knows their keys, credential helpers and proxies.
func (r *remotes) fetchWithGit(ctx context.Context, ref source.Ref) (source.Snapshot, error) {
	dir, err := os.MkdirTemp("", "plumb-")
	if err != nil {
		return source.Snapshot{}, err
	}
	r.mu.Lock()
	r.scratch = append(r.scratch, dir)
	r.mu.Unlock()
	revision := cmp.Or(strings.TrimSpace(ref.Revision), "HEAD")
	if _, err = source.UserGit(ctx, dir, "init", "--quiet", "--template="); err == nil {
		// The URL may hold a password, so it stays off the command line.
		url := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", "").Replace(strings.TrimSpace(ref.URL))
		err = os.WriteFile(filepath.Join(dir, ".git", "config"), []byte("[remote \"origin\"]\nurl = \""+url+"\"\n"), 0o600)
	}
	if err == nil {
		_, err = source.UserGit(ctx, dir, "fetch", "--quiet", "--depth=1", "--no-tags", "--", "origin", revision)
	}
	if err != nil {
		return source.Snapshot{}, fmt.Errorf("%s: %w", source.RedactURL(ref.URL), err)
	}
	return source.LocalCommit(dir, "FETCH_HEAD")
}
