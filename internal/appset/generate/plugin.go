package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plumbcd/plumb/internal/appset/scm"
	"github.com/plumbcd/plumb/internal/argo"
)

const pluginTimeout = 30 * time.Second

func (r *run) plugin(ctx context.Context, g *argo.PluginGenerator) ([]params, error) {
	client, endpoint, err := r.pluginClient(g.ConfigMapRef.Name)
	if err != nil {
		return nil, fmt.Errorf("ConfigMap %s: %w", g.ConfigMapRef.Name, err)
	}
	body := identity(params{"applicationSetName": r.set.Meta.Name, "input": g.Input})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // less the method and URL
	}
	defer response.Body.Close()
	var answer struct {
		Output struct {
			Parameters jsontext.Value `json:"parameters"`
		} `json:"output"`
	}
	var all []params
	// An answer of another shape, such as {"error": "..."}, is no empty list.
	if json.UnmarshalRead(response.Body, &answer, json.MatchCaseInsensitiveNames(true)) != nil ||
		json.Unmarshal(answer.Output.Parameters, &all) != nil {
		return nil, errors.New("the plugin's answer has no list of maps at output.parameters")
	}
	for i, p := range all {
		input := params{"generator": params{"input": params{"parameters": params(g.Input.Parameters)}}}
		p, _ = override(p, input).(params)
		all[i] = r.shape(p)
	}
	return r.withValues(all, g.Values)
}

func (r *run) pluginClient(configMap string) (*http.Client, string, error) {
	config := r.configMap(configMap).Data
	base, err := url.Parse(strings.TrimSpace(config["baseUrl"]))
	if err != nil || base.Host == "" {
		return nil, "", errors.New("it must exist and have a URL in baseUrl")
	}
	reference, isReference := strings.CutPrefix(strings.TrimSpace(config["token"]), "$")
	secret, key, named := strings.Cut(reference, ":")
	if !named {
		secret, key = argo.MainSecret, reference
	}
	token, found := r.secret(secret).Data[key]
	if !isReference || !found {
		return nil, "", errors.New("token must be $key or $secret:key, and name a key that exists")
	}
	seconds, err := strconv.Atoi(cmp.Or(config["requestTimeout"], "0"))
	if err != nil {
		return nil, "", errors.New("requestTimeout must be a number of seconds")
	}
	bearer := "Bearer " + strings.TrimSpace(token)
	return &http.Client{
		Timeout:   cmp.Or(time.Duration(seconds)*time.Second, pluginTimeout),
		Transport: &scm.Transport{Base: http.DefaultTransport, Origin: base, Authorization: bearer},
	}, base.JoinPath("api/v1/getparams.execute").String(), nil
}
