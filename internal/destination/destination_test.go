package destination

import (
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"k8s.io/client-go/rest"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/testenv"
	"github.com/plumbcd/plumb/kube"
)

// installation makes a cluster Secret of each text, whose keys are separated by semicolons.
func installation(secrets ...string) *argo.Installation {
	in := &argo.Installation{Secrets: map[string]argo.Config{}}
	for i, text := range secrets {
		secret := argo.Config{Name: fmt.Sprint("s", i), Labels: map[string]string{argo.SecretTypeLabel: "cluster"},
			Data: map[string]string{}}
		for field := range strings.SplitSeq(text, ";") {
			key, value, _ := strings.Cut(field, "=")
			secret.Data[key] = value
		}
		in.Secrets[secret.Name] = secret
	}
	return in
}

func TestFind(t *testing.T) {
	r := Parse(installation("name=a;server=https://a/", "name=twin;server=https://b", "name=twin;server=https://c",
		"name=a;server=https://a;project=team", `name=broken;server=https://d;config={"bearerToken": hunter2}`,
		`name=typed;server=https://e;config={"tlsClientConfig": {"keyData": "hunter2!"}}`, "name=lost"), nil)
	for _, tc := range []struct {
		argo.Destination
		project, want string
	}{
		{argo.Destination{Server: "https://a"}, "default", "Secret=s0"},
		{argo.Destination{Server: "https://a/"}, "team", "Secret=s3"},
		{argo.Destination{Name: "a"}, "team", "Secret=s3"},
		{argo.Destination{Name: "in-cluster"}, "", argo.InClusterServer},
		{argo.Destination{Server: "https://b"}, "", "Secret=s1"},
		{argo.Destination{Name: "twin"}, "", "s1 and s2 both name"},
		{argo.Destination{Name: "a", Server: "https://a"}, "", "keep one"},
		{argo.Destination{}, "", "neither"},
		{argo.Destination{Name: "x"}, "", "x is not registered"},
		{argo.Destination{Name: "broken"}, "", "s4: config is not valid JSON at line 1"},
		{argo.Destination{Name: "typed"}, "", "config.tlsClientConfig.keyData has the wrong"},
		{argo.Destination{Name: "lost"}, "", "server is missing"},
	} {
		c, err := r.Find(tc.Destination, tc.project)
		got := fmt.Sprint(err)
		if err == nil {
			got = c.Server + " Secret=" + c.Secret
		}
		if !strings.Contains(got, tc.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}

func TestTheLocalCluster(t *testing.T) {
	local := &rest.Config{Host: "https://local", TLSClientConfig: rest.TLSClientConfig{CAFile: "ca", CertFile: "admin"}}
	for config, wantCert := range map[string]string{`{}`: "admin", `{"bearerToken": "weaker"}`: ""} {
		r := Parse(installation("name=home;server="+argo.InClusterServer+";config="+config), local)
		c, err := r.Find(argo.Destination{Name: argo.InClusterName}, "")
		if err != nil || c.Name != "home" || len(r.All()) != 1 {
			t.Fatalf("got %v, %v", r.All(), err)
		}
		if got, _ := c.RESTConfig(); got.Host != local.Host || got.CAFile != "ca" || got.CertFile != wantCert {
			t.Errorf("%s: got %v", config, got)
		}
	}
	in := installation("name=home;server=" + argo.InClusterServer)
	in.ConfigMaps = map[string]argo.Config{
		argo.SettingsConfigMap: {Data: map[string]string{"cluster.inClusterEnabled": "false"}},
	}
	for _, d := range []argo.Destination{{Name: "home"}, {Name: argo.InClusterName}, {Server: argo.InClusterServer}} {
		if _, err := Parse(in, local).Find(d, ""); !errors.Is(err, ErrNotRegistered) {
			t.Errorf("%+v while disabled: %v", d, err)
		}
	}
}

func TestDigestFollowsTheConnection(t *testing.T) {
	digest := func(secret string) string { return Parse(installation(secret), nil).All()[0].Digest }
	const base = `server=https://a;namespaces=a,b;config={"bearerToken":"t"}`
	for change, same := range map[string]bool{
		"name=x": true, "project=p": true, "namespaces=b, a": true, `config={ "bearerToken": "t" }`: true,
		"server=https://b": false, "namespaces=a": false, "clusterResources=true": false,
		`config={"bearerToken":"u"}`:                                     false,
		`config={"bearerToken":"t","tlsClientConfig":{"caData":"YQ=="}}`: false,
	} {
		if (digest(base+";"+change) == digest(base)) != same {
			t.Errorf("%s: want the same digest to be %v", change, same)
		}
	}
}

// authorization returns what a cluster with this config is sent.
func authorization(t *testing.T, config string) (string, error) {
	t.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Authorization"))
	}))
	defer server.Close()
	ca := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE",
		Bytes: server.Certificate().Raw}))
	config = `{"tlsClientConfig": {"caData": "` + ca[:76] + `\n` + ca[76:] + `"}, ` + config + `}`
	settings, err := Parse(installation("server="+server.URL+";config="+config), nil).All()[0].RESTConfig()
	if err != nil {
		return "", err
	}
	client, err := rest.HTTPClientFor(settings)
	if err != nil {
		return "", err
	}
	response, err := client.Get(server.URL)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func file(t *testing.T, text string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestCredentials(t *testing.T) {
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		proof := r.FormValue("client_assertion") + r.FormValue("client_secret") + r.FormValue("refresh_token")
		if proof == "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = fmt.Fprintf(w, `{"access_token": "%s %s %s", "expires_in": 3600}`, r.URL.Path, proof,
			r.FormValue("scope"))
	}))
	defer issuer.Close()
	cloud := func(name, env string) string {
		return `"execProviderConfig": {"command": "argocd-k8s-auth", "args": ["` + name + `"], "env": {` + env + `}}`
	}
	azure := `"AZURE_AUTHORITY_HOST": "` + issuer.URL + `/", "AZURE_TENANT_ID": "t", "AZURE_CLIENT_ID": "c", `
	user := file(t, `{"type": "authorized_user", "refresh_token": "r", "token_uri": "`+issuer.URL+`/google"}`)
	plugin := file(t, `echo '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
		"status": {"token": "'$WHO'"}}'`)
	for _, tc := range [][2]string{
		{`"bearerToken": "t\n"`, "Bearer t"},
		{`"username": "a", "password": "b"`, "Basic YTpi"},
		{`"execProviderConfig": {"command": "sh", "args": ["` + plugin + `"], "env": {"WHO": "me"},
			"apiVersion": "client.authentication.k8s.io/v1"}`, "Bearer me"},
		{cloud("gcp", `"GOOGLE_APPLICATION_CREDENTIALS": "`+user+`"`), "Bearer /google r"},
		{cloud("azure", azure+`"AZURE_FEDERATED_TOKEN_FILE": "`+file(t, "jwt\n")+`"`),
			"Bearer /t/oauth2/v2.0/token jwt " + aksApplication + "/.default"},
		{cloud("azure", azure+`"AAD_LOGIN_METHOD": "spn", "AZURE_CLIENT_SECRET": "s"`),
			"Bearer /t/oauth2/v2.0/token s"},
		{cloud("azure", azure+`"AAD_LOGIN_METHOD": "spn", "AZURE_CLIENT_SECRET": "hunter2"`), "401"},
		{cloud("azure", azure+`"AAD_LOGIN_METHOD": "msi"`), "msi is not supported"},
		{cloud("aws", ""), "needs the cluster's name"},
		{`"proxyUrl": "ftp://me:hunter2@proxy"`, "proxyUrl is not"},
	} {
		got, err := authorization(t, tc[0])
		if got += fmt.Sprint(" ", err); !strings.Contains(got, tc[1]) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %s, want %s", tc[0], got, tc[1])
		}
	}
}

func TestARealClusterAcceptsEachIdentity(t *testing.T) {
	cluster := testenv.Shared(t)
	account := cluster.ServiceAccountConfig(t, cluster.Namespace(t), "deployer")
	for user, given := range map[string]*rest.Config{"admin": rest.CopyConfig(cluster.Config), "deployer": account} {
		if err := rest.LoadTLSFiles(given); err != nil {
			t.Fatal(err)
		}
		config, _ := json.Marshal(map[string]any{"bearerToken": given.BearerToken, "tlsClientConfig": map[string]any{
			"insecure": given.Insecure, "caData": given.CAData, "certData": given.CertData, "keyData": given.KeyData,
		}})
		settings, err := Parse(installation("server="+given.Host+";config="+string(config)), nil).All()[0].RESTConfig()
		if err != nil {
			t.Fatal(err)
		}
		client, _ := kube.NewClient(settings)
		answer, err := client.Do(t.Context(), kube.Request{
			Method: http.MethodPost, Path: "/apis/authentication.k8s.io/v1/selfsubjectreviews", Body: []byte("{}"),
		})
		if !strings.Contains(string(answer), user+`"`) {
			t.Errorf("%s: got %s, %v", user, answer, err)
		}
	}
}

func TestEKS(t *testing.T) {
	sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, `<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>%[2]s</AccessKeyId>
			<SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>
			<Expiration>2099-01-01T00:00:00Z</Expiration>
			</Credentials></%[1]sResult></%[1]sResponse>`, r.FormValue("Action"),
			r.FormValue("RoleArn")+r.FormValue("WebIdentityToken"))
	}))
	defer sts.Close()
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": sts.URL, "AWS_ENDPOINT_URL_STS": sts.URL,
		"AWS_REGION": "eu-west-1", "AWS_PROFILE": "", "AWS_ACCESS_KEY_ID": "own", "AWS_SECRET_ACCESS_KEY": "s",
		"AWS_CONFIG_FILE":             file(t, ""),
		"AWS_SHARED_CREDENTIALS_FILE": file(t, "[ops]\naws_access_key_id=ops\naws_secret_access_key=s\n"),
	} {
		t.Setenv(name, value)
	}
	const exec = `"execProviderConfig": {"command": "/usr/local/bin/argocd-k8s-auth", "args": ["aws", ` +
		`"--cluster-name=c"], "env": `
	for _, tc := range [][3]string{
		{`"awsAuthConfig": {"clusterName": "c"}`, "own", "eu-west-1"},
		{`"awsAuthConfig": {"clusterName": "c", "profile": "ops"}`, "ops", "eu-west-1"},
		{`"awsAuthConfig": {"clusterName": "c", "roleARN": "role"}`, "role", "eu-west-1"},
		{exec + `{"AWS_REGION": "us-west-2", "AWS_ACCESS_KEY_ID": "given", "AWS_SECRET_ACCESS_KEY": "s"}}`, "given",
			"us-west-2"},
		{exec + `{"AWS_ROLE_ARN": "web", "AWS_WEB_IDENTITY_TOKEN_FILE": "` + file(t, "-jwt") + `"}}`, "web-jwt",
			"eu-west-1"},
	} {
		header, err := authorization(t, tc[0])
		if err != nil {
			t.Fatal(err)
		}
		request, _ := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(header, "Bearer k8s-aws-v1."))
		_, text, _ := strings.Cut(string(request), "?")
		query, _ := url.ParseQuery(text)
		scope := strings.Split(query.Get("X-Amz-Credential")+"//", "/")
		if scope[0] != tc[1] || scope[2] != tc[2] || query.Get("Action") != "GetCallerIdentity" ||
			query.Get("X-Amz-SignedHeaders") != "host;x-k8s-aws-id" || query.Get("X-Amz-Expires") != "60" {
			t.Errorf("%s: got %s", tc[0], request)
		}
	}
}
