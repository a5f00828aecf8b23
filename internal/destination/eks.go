package destination

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/oauth2"
)

// eksTokenLife is how long EKS accepts a token, whatever the token itself says.
const eksTokenLife = 15 * time.Minute

type awsAuth struct {
	ClusterName string `json:"clusterName"`
	RoleARN     string `json:"roleARN"`
	Profile     string `json:"profile"`
}

// tokens returns EKS tokens. Each is a signed request for the caller's identity, which the cluster sends on to STS.
func (a awsAuth) tokens(env environment) (oauth2.TokenSource, error) {
	if a.ClusterName == "" {
		return nil, errors.New("an EKS login needs the cluster's name")
	}
	return login(func(ctx context.Context) (*oauth2.Token, error) {
		settings, err := a.settings(ctx, env)
		if err != nil {
			return nil, err
		}
		identity, err := settings.Credentials.Retrieve(ctx)
		if err != nil {
			return nil, err
		}
		expiry := time.Now().Add(eksTokenLife)
		if identity.CanExpire && identity.Expires.Before(expiry) {
			expiry = identity.Expires
		}
		client := sts.NewFromConfig(settings, sts.WithAPIOptions(
			smithyhttp.SetHeaderValue("x-k8s-aws-id", a.ClusterName), smithyhttp.SetHeaderValue("X-Amz-Expires", "60")))
		request, err := sts.NewPresignClient(client).PresignGetCallerIdentity(ctx, nil)
		if err != nil {
			return nil, err
		}
		token := "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(request.URL))
		return &oauth2.Token{AccessToken: token, Expiry: expiry}, nil
	}), nil
}

// settings finds credentials as the SDK does. It reads only the process's variables, so the Secret's are passed on.
func (a awsAuth) settings(ctx context.Context, env environment) (aws.Config, error) {
	settings, err := config.LoadDefaultConfig(ctx, func(o *config.LoadOptions) error {
		o.SharedConfigProfile = cmp.Or(a.Profile, env["AWS_PROFILE"])
		o.Region, o.DefaultRegion = cmp.Or(env["AWS_REGION"], env["AWS_DEFAULT_REGION"]), "us-east-1"
		o.BaseEndpoint = cmp.Or(env["AWS_ENDPOINT_URL_STS"], env["AWS_ENDPOINT_URL"])
		if file := env["AWS_CONFIG_FILE"]; file != "" {
			o.SharedConfigFiles = []string{file}
		}
		if file := env["AWS_SHARED_CREDENTIALS_FILE"]; file != "" {
			o.SharedCredentialsFiles = []string{file}
		}
		if id := env["AWS_ACCESS_KEY_ID"]; id != "" && a.Profile == "" {
			o.Credentials = credentials.NewStaticCredentialsProvider(id, env["AWS_SECRET_ACCESS_KEY"],
				env["AWS_SESSION_TOKEN"])
		}
		return nil
	})
	if err != nil {
		return settings, err
	}
	if cmp.Or(env["AWS_ROLE_ARN"], env["AWS_WEB_IDENTITY_TOKEN_FILE"]) != "" &&
		cmp.Or(a.Profile, env["AWS_ACCESS_KEY_ID"]) == "" {
		settings.Credentials = aws.NewCredentialsCache(stscreds.NewWebIdentityRoleProvider(sts.NewFromConfig(settings),
			env.get("AWS_ROLE_ARN"), stscreds.IdentityTokenFile(env.get("AWS_WEB_IDENTITY_TOKEN_FILE"))))
	}
	if a.RoleARN != "" {
		settings.Credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(sts.NewFromConfig(settings),
			a.RoleARN))
	}
	return settings, nil
}
