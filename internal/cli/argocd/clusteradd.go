package argocd

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/plumbcd/plumb/internal/api"
	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/kube"
	"github.com/plumbcd/plumb/manifest"
)

const (
	// managerAccount has Argo CD's name, so that either command finds what the other has made.
	managerAccount = "argocd-manager"
	tokenPatience  = 30 * time.Second
)

type execProvider struct {
	Command     string            `json:"command"`
	Args        []string          `json:"args,omitempty"`
	Env         map[string]string `json:"env,omitempty"`
	APIVersion  string            `json:"apiVersion,omitempty"`
	InstallHint string            `json:"installHint,omitempty"`
}

var execFields = []field[execProvider]{
	{"exec-command", "a program on the server that gives a token", func(e *execProvider) any { return &e.Command }},
	{"exec-command-args", "an argument of it", func(e *execProvider) any { return &e.Args }},
	{"exec-command-env", "its variables, as NAME=VALUE,NAME=VALUE", func(e *execProvider) any {
		return each(func(list string) error { return cmp.Or(mapped(strings.Split(list, ","), entries(&e.Env))...) })
	}},
	{"exec-command-api-version", "the version of its answer", func(e *execProvider) any { return &e.APIVersion }},
	{"exec-command-install-hint", "what to say if it is missing", func(e *execProvider) any { return &e.InstallHint }},
}

var newClusterFields = []field[api.Cluster]{
	{"project", "the only project that may use it", func(x *api.Cluster) any { return &x.Project }},
	{"cluster-resources", "with --namespace, manage cluster-scoped objects too",
		func(x *api.Cluster) any { return &x.ClusterResources }},
	{"proxy-url", "a proxy through which to reach it", func(x *api.Cluster) any { return &x.Config.ProxyURL }},
	{"disable-compression", "ask for plain answers", func(x *api.Cluster) any { return &x.Config.DisableCompression }},
	{"aws-cluster-name", "log in to this EKS cluster",
		func(x *api.Cluster) any { return &made(&x.Config.AWS).ClusterName }},
	{"aws-role-arn", "as this role", func(x *api.Cluster) any { return &made(&x.Config.AWS).RoleARN }},
	{"aws-profile", "with this profile", func(x *api.Cluster) any { return &made(&x.Config.AWS).Profile }},
}

var addClusterFlags = slices.Concat(flagsOf(clusterFields), flagsOf(newClusterFields), flagsOf(execFields), []flag{
	upsertFlag, yes, {"kubeconfig", "", "the kubeconfig file"},
	{"service-account", "", "use this ServiceAccount, in place of making " + managerAccount + " with all rights"},
	{"system-namespace", "kube-system", "the ServiceAccount's namespace"},
	{"in-cluster", false, "it is the cluster that the server runs in"},
	{"cluster-endpoint", oneOf{"kubeconfig", "kube-public", "internal"}, "whose address the server uses"},
	{"shard", idle{-1}, "replicas share out Applications, not clusters"},
})

func addCluster(c *call) error {
	// Nothing is made in the cluster for somebody who is not logged in.
	if _, err := items[api.Cluster](c, "clusters", nil); err != nil {
		return err
	}
	loading := clientcmd.NewDefaultClientConfigLoadingRules()
	loading.ExplicitPath = c.text("kubeconfig")
	overrides := &clientcmd.ConfigOverrides{CurrentContext: c.args[0]}
	overrides.ClusterInfo.ProxyURL = c.text("proxy-url")
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(loading, overrides).ClientConfig()
	if err == nil {
		err = rest.LoadTLSFiles(config)
	}
	if err != nil {
		return err
	}
	client, err := kube.NewClient(config)
	if err != nil {
		return err
	}
	// The user's own certificate and token stay on this machine.
	cluster := api.Cluster{Name: c.args[0], Server: config.Host, Config: api.ClusterConfig{TLS: api.ClusterTLS{
		Insecure: config.Insecure, ServerName: config.ServerName,
		CAData: base64.StdEncoding.EncodeToString(config.CAData),
	}}}
	var program execProvider
	err = cmp.Or(c.applyToCluster(&cluster), apply(c, newClusterFields, &cluster), apply(c, execFields, &program))
	if err = cmp.Or(err, c.chooseEndpoint(client, &cluster)); err != nil {
		return err
	}
	if program.Command != "" {
		cluster.Config.Exec, err = json.Marshal(program)
	} else if cluster.Config.AWS == nil {
		cluster.Config.BearerToken, err = c.managerToken(client, cluster.Namespaces)
	}
	if err == nil {
		err = c.send(http.MethodPost, "clusters", api.SaveCluster{Upsert: c.on("upsert")}, cluster, nil)
	}
	return c.done(err, "Cluster '%s' added", cluster.Server)
}

func (c *call) chooseEndpoint(client *kube.Client, cluster *api.Cluster) error {
	if c.on("in-cluster") || c.text("cluster-endpoint") == "internal" {
		cluster.Server = argo.InClusterServer
	} else if c.text("cluster-endpoint") == "kube-public" {
		info, err := client.Get(c.ctx, kube.ConfigMaps, "kube-public", "cluster-info")
		if err != nil {
			return err
		}
		published, err := clientcmd.Load([]byte(info.String("data", "kubeconfig")))
		if err != nil || published.Clusters[""] == nil {
			return errors.New("kube-public/cluster-info does not give the cluster's address")
		}
		cluster.Server = published.Clusters[""].Server
		cluster.Config.TLS.CAData = base64.StdEncoding.EncodeToString(published.Clusters[""].CertificateAuthorityData)
	}
	return nil
}

// managerObjects returns a ServiceAccount with all rights in some namespaces, or without any in the whole cluster.
func managerObjects(system string, namespaces []string) []string {
	const rbac = `{apiVersion: rbac.authorization.k8s.io/v1, kind: %s%s, metadata: {name: %s, namespace: %q}, %s}`
	objects := []string{fmt.Sprintf(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s, namespace: %q}}`,
		managerAccount, system)}
	for _, namespace := range either(len(namespaces) == 0, []string{""}, namespaces) {
		kind, role := either(namespace == "", "ClusterRole", "Role"), managerAccount+"-role"
		objects = append(objects,
			fmt.Sprintf(rbac, kind, "", role, namespace, `rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}`+
				either(namespace == "", `, {nonResourceURLs: ["*"], verbs: ["*"]}]`, "]")),
			fmt.Sprintf(rbac, kind, "Binding", role+"-binding", namespace, fmt.Sprintf(
				`roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %s, name: %s}, `+
					`subjects: [{kind: ServiceAccount, name: %s, namespace: %q}]`, kind, role, managerAccount, system)))
	}
	return objects
}

// managerToken returns a lasting token of the account, after making the account unless the user has named one.
func (c *call) managerToken(client *kube.Client, namespaces []string) (string, error) {
	system, account := c.text("system-namespace"), cmp.Or(c.text("service-account"), managerAccount)
	var objects []string
	if c.text("service-account") == "" {
		if objects = managerObjects(system, namespaces); c.interactive() {
			where := joined(namespaces, ", ", "the whole cluster")
			if ok, _ := c.agrees("This makes the ServiceAccount " + account + ", with all rights in " + where +
				". Go on?"); !ok {
				return "", ending{code: exitFailed}
			}
		}
	}
	secret := account + "-long-lived-token"
	objects = append(objects, fmt.Sprintf(`{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, `+
		`metadata: {name: %q, namespace: %q, annotations: {kubernetes.io/service-account.name: %q}}}`, secret, system,
		account))
	manifests, err := manifest.Decode("", []byte("---\n"+strings.Join(objects, "\n---\n")))
	for i := 0; i < len(manifests) && err == nil; i++ {
		var resource kube.Resource
		if resource, err = client.Resource(c.ctx, manifests[i].Object.GVK()); err == nil {
			_, err = client.Apply(c.ctx, resource, manifests[i].Object, kube.WriteOptions{Manager: "plumb"})
		}
	}
	if err != nil {
		return "", err
	}
	ctx, stop := context.WithTimeout(c.ctx, tokenPatience)
	defer stop()
	var token []byte
	client.Follow(ctx, kube.Selection{Resource: kube.Secrets, Namespace: system, Fields: "metadata.name=" + secret},
		func(e kube.Event) {
			if e.Type == kube.Put && len(token) == 0 {
				if token, _ = base64.StdEncoding.DecodeString(objectOf(string(e.JSON)).String("data",
					"token")); len(token) > 0 {
					stop()
				}
			}
		})
	if len(token) == 0 {
		return "", fmt.Errorf("the cluster has put no token into the Secret %s/%s; does the ServiceAccount exist?",
			system, secret)
	}
	return string(token), nil
}
