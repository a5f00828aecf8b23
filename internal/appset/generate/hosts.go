package generate

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/plumbcd/plumb/internal/appset/scm"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/kube"
)

func (r *run) pullRequests(ctx context.Context, g *argo.PullRequestGenerator) ([]params, error) {
	r.result.PullRequests = append(r.result.PullRequests, g)
	pulls, err := scm.PullRequests(ctx, g, access{r})
	if err != nil {
		return nil, err
	}
	all := make([]params, len(pulls))
	for i, pr := range pulls {
		all[i] = params{
			"number": strconv.FormatInt(pr.Number, 10), "title": pr.Title, "author": pr.Author,
			"branch": pr.Branch, "branch_slug": slugOf(pr.Branch, slugLength),
			"target_branch": pr.TargetBranch, "target_branch_slug": slugOf(pr.TargetBranch, slugLength),
			"head_sha": pr.SHA, "head_short_sha": shortened(pr.SHA, 8), "head_short_sha_7": shortened(pr.SHA, 7),
		}
		if r.goTemplate {
			all[i]["labels"] = pr.Labels
		}
	}
	return r.withValues(all, g.Values)
}

func (r *run) repositories(ctx context.Context, g *argo.SCMGenerator) ([]params, error) {
	repositories, err := scm.Repositories(ctx, g, access{r})
	if err != nil {
		return nil, err
	}
	all := make([]params, len(repositories))
	for i, repo := range repositories {
		if id, isNumber := repo.ID.(int64); isNumber {
			repo.ID = int(id) // which plain leaves whole
		}
		all[i] = r.shape(params{
			"organization": repo.Organization, "repository": repo.Name, "repository_id": repo.ID, "url": repo.URL,
			"branch": repo.Branch, "branchNormalized": normalize(repo.Branch), "labels": strings.Join(repo.Labels, ","),
			"sha": repo.SHA, "short_sha": shortened(repo.SHA, 8), "short_sha_7": shortened(repo.SHA, 7),
		})
	}
	return r.withValues(all, g.Values)
}

// access is what the installation lets a set do on code hosts.
type access struct{ *run }

// foreign reports whether the set is outside the control namespace, and so not an administrator's.
func (a access) foreign() bool {
	return a.set.Meta.Namespace != "" && a.set.Meta.Namespace != a.Installation.Namespace
}

func (a access) Permits(api string) error {
	allowed := argo.SplitList(a.setting("allowed.scm.providers"))
	if Restricted(a.setting("enable.scm.providers"), true) {
		return errors.New("applicationsetcontroller.enable.scm.providers turns this generator off")
	}
	switch {
	case len(allowed) == 0 && a.foreign():
		return errors.New("a set outside the control namespace needs applicationsetcontroller.allowed.scm.providers")
	case len(allowed) > 0 && api != "" && !slices.Contains(allowed, api):
		return errors.New("its api is not in applicationsetcontroller.allowed.scm.providers")
	}
	return nil
}

func (a access) DefaultToken(variable string) string {
	if a.foreign() || !a.EnvironmentTokens {
		return ""
	}
	return os.Getenv(variable)
}

func (a access) Secret(ctx context.Context, ref argo.SecretRef) (string, error) {
	value, labels, err := a.read(ctx, kube.Secrets, ref.SecretName, ref.Key)
	strict := Restricted(a.setting("enable.tokenref.strict.mode"), false)
	if err == nil && strict && labels[argo.SecretTypeLabel] != "scm-creds" {
		return "", fmt.Errorf("the Secret %s lacks the label %s=scm-creds", ref.SecretName, argo.SecretTypeLabel)
	}
	return value, err
}

func (a access) GitHubApp(name string) (map[string]string, error) {
	secret := a.secret(name)
	if secret.Labels[argo.SecretTypeLabel] != "repo-creds" || secret.Data == nil {
		return nil, fmt.Errorf("the control namespace has no repo-creds Secret %s", name)
	}
	return secret.Data, nil
}

func (a access) Authorities(ctx context.Context, configMap, key string) (certificates []byte, err error) {
	if file := a.setting("scm.root.ca.path"); file != "" {
		if certificates, err = os.ReadFile(file); err != nil {
			return nil, fmt.Errorf("applicationsetcontroller.scm.root.ca.path: %w", err)
		}
	}
	if configMap == "" {
		return certificates, nil
	}
	more, _, err := a.read(ctx, kube.ConfigMaps, configMap, key)
	return append(certificates, "\n"+more...), err
}

// read returns one key of a ConfigMap or Secret in the set's namespace, and the object's labels.
func (a access) read(ctx context.Context, resource kube.Resource, name, key string) (string, map[string]string, error) {
	isSecret := resource.Kind == kube.Secrets.Kind
	missing := fmt.Errorf("there is no %s %s with the key %s", resource.Kind, name, key)
	if !a.foreign() {
		find := a.configMap
		if isSecret {
			find = a.secret
		}
		config := find(name)
		if value, ok := config.Data[key]; ok {
			return value, config.Labels, nil
		}
	}
	if !a.foreign() || a.Client == nil {
		return "", nil, missing
	}
	o, err := a.Client.Get(ctx, resource, a.set.Meta.Namespace, name)
	value, ok := o.Get("data", key).(string)
	if err != nil || !ok {
		return "", nil, cmp.Or(err, missing)
	}
	if isSecret {
		decoded, _ := base64.StdEncoding.DecodeString(value) // the server encoded it
		value = string(decoded)
	}
	return value, flatten(o.Map("metadata", "labels")), nil
}
