package destination

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/pflag"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/oauth2/google"
)

const (
	// cloudAuthCommand is the program of Argo CD's image that cluster Secrets call. Plumb does its work in process.
	cloudAuthCommand = "argocd-k8s-auth"
	tokenTimeout     = 30 * time.Second
	// aksApplication is the Entra ID application that stands for every AKS API server.
	aksApplication = "6dae42f8-4368-4678-94ff-3960e28e3630"
)

// An environment is what an exec provider adds to the process's own variables.
type environment map[string]string

// get returns the first of the variables that is set, looking at the Secret before the process.
func (e environment) get(names ...string) string {
	for _, lookUp := range []func(string) string{func(name string) string { return e[name] }, os.Getenv} {
		for _, name := range names {
			if value := lookUp(name); value != "" {
				return value
			}
		}
	}
	return ""
}

// A login gets a new token from a cloud.
type login func(context.Context) (*oauth2.Token, error)

func (l login) Token() (*oauth2.Token, error) {
	ctx, cancel := context.WithTimeout(context.Background(), tokenTimeout)
	defer cancel()
	token, err := l(ctx)
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// The body of the answer may repeat the request.
		err = errors.New(strings.TrimSpace(refusal.Response.Status + " " + refusal.ErrorCode))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot get a token for the cluster: %w", err)
	}
	// A token that is about to expire is not sent.
	token.Expiry = token.Expiry.Add(-time.Minute)
	return token, nil
}

func cloudTokens(args []string, env environment) (oauth2.TokenSource, error) {
	var aws awsAuth
	flags := pflag.NewFlagSet(cloudAuthCommand, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&aws.ClusterName, "cluster-name", "", "")
	flags.StringVar(&aws.RoleARN, "role-arn", "", "")
	flags.StringVar(&aws.Profile, "profile", "", "")
	if err := flags.Parse(args); err != nil {
		return nil, fmt.Errorf("%s: %w", cloudAuthCommand, err)
	}
	switch flags.Arg(0) {
	case "aws":
		return aws.tokens(env)
	case "gcp":
		return login(env.googleToken), nil
	case "azure":
		return azureTokens(env)
	default:
		return nil, fmt.Errorf("%s wants aws, gcp or azure as its first argument", cloudAuthCommand)
	}
}

func (e environment) googleToken(ctx context.Context) (*oauth2.Token, error) {
	scopes := []string{"https://www.googleapis.com/auth/cloud-platform",
		"https://www.googleapis.com/auth/userinfo.email"}
	file := e.get("GOOGLE_APPLICATION_CREDENTIALS")
	if file == "" {
		source, err := google.DefaultTokenSource(ctx, scopes...)
		if err != nil {
			return nil, err
		}
		return source.Token()
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var key struct {
		Type google.CredentialsType `json:"type"`
	}
	if json.Unmarshal(data, &key) != nil {
		return nil, fmt.Errorf("%s is not a file of Google credentials", file)
	}
	credentials, err := google.CredentialsFromJSONWithType(ctx, data, key.Type, scopes...)
	if err != nil {
		return nil, err
	}
	return credentials.TokenSource.Token()
}

// azureTokens reads the variables of kubelogin, which argocd-k8s-auth wraps.
func azureTokens(env environment) (oauth2.TokenSource, error) {
	authority := env.get("AZURE_AUTHORITY_HOST")
	if authority == "" {
		authority = map[string]string{
			"":                       "https://login.microsoftonline.com",
			"azurepubliccloud":       "https://login.microsoftonline.com",
			"azureusgovernmentcloud": "https://login.microsoftonline.us",
			"azurechinacloud":        "https://login.chinacloudapi.cn",
		}[strings.ToLower(env.get("AAD_ENVIRONMENT_NAME"))]
	}
	tenant := env.get("AZURE_TENANT_ID")
	client := clientcredentials.Config{
		ClientID:  env.get("AZURE_CLIENT_ID", "AAD_SERVICE_PRINCIPAL_CLIENT_ID"),
		TokenURL:  strings.TrimRight(authority, "/") + "/" + url.PathEscape(tenant) + "/oauth2/v2.0/token",
		Scopes:    []string{cmp.Or(env.get("AAD_SERVER_APPLICATION_ID"), aksApplication) + "/.default"},
		AuthStyle: oauth2.AuthStyleInParams,
	}
	method := cmp.Or(env.get("AAD_LOGIN_METHOD"), "workloadidentity")
	secret := env.get("AZURE_CLIENT_SECRET", "AAD_SERVICE_PRINCIPAL_CLIENT_SECRET")
	switch {
	case method != "workloadidentity" && (method != "spn" || secret == ""):
		return nil, fmt.Errorf("the Azure login %s is not supported: use workloadidentity, or spn with a secret",
			method)
	case authority == "":
		return nil, errors.New("AAD_ENVIRONMENT_NAME names an unknown cloud: set AZURE_AUTHORITY_HOST")
	case tenant == "" || client.ClientID == "":
		return nil, errors.New("an Azure login needs AZURE_TENANT_ID and AZURE_CLIENT_ID")
	case method == "spn":
		client.ClientSecret = secret
		return login(client.Token), nil
	}
	return login(func(ctx context.Context) (*oauth2.Token, error) {
		assertion, err := os.ReadFile(env.get("AZURE_FEDERATED_TOKEN_FILE")) // the kubelet replaces it often
		if err != nil {
			return nil, fmt.Errorf("AZURE_FEDERATED_TOKEN_FILE: %w", err)
		}
		federated := client
		federated.EndpointParams = url.Values{
			"client_assertion_type": {"urn:ietf:params:oauth:client-assertion-type:jwt-bearer"},
			"client_assertion":      {strings.TrimSpace(string(assertion))},
		}
		return federated.Token(ctx)
	}), nil
}
