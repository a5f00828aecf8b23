package api

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// The states of a connection.
const (
	ConnectionSuccessful = "Successful"
	ConnectionFailed     = "Failed"
	ConnectionUnknown    = "Unknown"
)

// A ConnectionState says how the last exchange with a server went.
type ConnectionState struct {
	Status      string    `json:"status"`
	Message     string    `json:"message"`
	AttemptedAt time.Time `json:"attemptedAt,omitzero"`
}

// Credentials say how to reach a repository. Their JSON names are the keys of its Secret, up to case.
type Credentials struct {
	Type                 string `json:"type,omitempty"`
	Username             string `json:"username,omitempty"`
	GitHubAppID          int64  `json:"githubAppID,omitzero"`
	GitHubInstallationID int64  `json:"githubAppInstallationID,omitzero"`
	GitHubEnterpriseURL  string `json:"githubAppEnterpriseBaseUrl,omitempty"`
	AzureClientID        string `json:"azureServicePrincipalClientId,omitempty"`
	AzureTenantID        string `json:"azureServicePrincipalTenantId,omitempty"`
	AzureEndpoint        string `json:"azureActiveDirectoryEndpoint,omitempty"`
	AzureWorkload        bool   `json:"useAzureWorkloadIdentity,omitzero"`
	Proxy                string `json:"proxy,omitempty"`
	NoProxy              string `json:"noProxy,omitempty"`
	EnableOCI            bool   `json:"enableOCI,omitzero"`
	InsecureOCIForceHTTP bool   `json:"insecureOCIForceHttp,omitzero"`
	ForceHTTPBasicAuth   bool   `json:"forceHttpBasicAuth,omitzero"`
	Secrets
}

// Secrets are the credentials that are only ever written.
type Secrets struct {
	Password             string `json:"password,omitempty"`
	BearerToken          string `json:"bearerToken,omitempty"`
	SSHPrivateKey        string `json:"sshPrivateKey,omitempty"`
	TLSClientCertData    string `json:"tlsClientCertData,omitempty"`
	TLSClientCertKey     string `json:"tlsClientCertKey,omitempty"`
	GitHubAppPrivateKey  string `json:"githubAppPrivateKey,omitempty"`
	GCPServiceAccountKey string `json:"gcpServiceAccountKey,omitempty"`
	AzureClientSecret    string `json:"azureServicePrincipalClientSecret,omitempty"`
}

// A Repository is a registered git repository, Helm repository or OCI registry.
type Repository struct {
	Repo    string `json:"repo"`
	Name    string `json:"name,omitempty"`
	Project string `json:"project,omitempty"`
	Credentials
	Insecure              bool            `json:"insecure,omitzero"`
	InsecureIgnoreHostKey bool            `json:"insecureIgnoreHostKey,omitzero"`
	EnableLFS             bool            `json:"enableLfs,omitzero"`
	Depth                 int64           `json:"depth,omitzero"`
	ConnectionState       ConnectionState `json:"connectionState,omitzero"`
}

// A RepoQuery names a repository; in a list it is optional. ForceRefresh tries the connection again.
type RepoQuery struct {
	Repo         string `json:"repo,omitempty"`
	AppProject   string `json:"appProject,omitempty"`
	ForceRefresh bool   `json:"forceRefresh,omitzero"`
}

// SaveRepository creates or updates a repository. Repo, if set, must be its URL.
type SaveRepository struct {
	Repo       string     `json:"repo,omitempty"`
	Repository Repository `json:"repository" rest:"body"`
	Upsert     bool       `json:"upsert,omitzero"`
}

// RepoCreds are credentials for all repositories whose URL starts with theirs.
type RepoCreds struct {
	URL string `json:"url"`
	Credentials
}

// A CredsQuery names RepoCreds; in a list it is optional.
type CredsQuery struct {
	URL string `json:"url,omitempty"`
}

// SaveCreds creates or updates RepoCreds. URL, if set, must be theirs.
type SaveCreds struct {
	URL    string    `json:"url,omitempty"`
	Creds  RepoCreds `json:"creds" rest:"body"`
	Upsert bool      `json:"upsert,omitzero"`
}

// A Cluster is a registered destination.
type Cluster struct {
	Server           string            `json:"server"`
	Name             string            `json:"name"`
	Config           ClusterConfig     `json:"config"`
	Namespaces       []string          `json:"namespaces,omitempty"`
	ClusterResources bool              `json:"clusterResources,omitzero"`
	Project          string            `json:"project,omitempty"`
	Shard            *int64            `json:"shard,omitzero"`
	Labels           map[string]string `json:"labels,omitempty"`
	Annotations      map[string]string `json:"annotations,omitempty"`
	Info             ClusterInfo       `json:"info,omitzero"`
	// ConnectionState and ServerVersion repeat those of Info, for older clients.
	ConnectionState ConnectionState `json:"connectionState,omitzero"`
	ServerVersion   string          `json:"serverVersion,omitempty"`
}

// ClusterConfig says how to reach a cluster. An answer holds none of its credentials.
type ClusterConfig struct {
	Username           string         `json:"username,omitempty"`
	Password           string         `json:"password,omitempty"`
	BearerToken        string         `json:"bearerToken,omitempty"`
	TLS                ClusterTLS     `json:"tlsClientConfig"`
	AWS                *AWSAuth       `json:"awsAuthConfig,omitzero"`
	Exec               jsontext.Value `json:"execProviderConfig,omitzero"`
	ProxyURL           string         `json:"proxyUrl,omitempty"`
	DisableCompression bool           `json:"disableCompression,omitzero"`
}

// ClusterTLS holds PEM data in base64.
type ClusterTLS struct {
	Insecure   bool   `json:"insecure"`
	ServerName string `json:"serverName,omitempty"`
	CAData     string `json:"caData,omitempty"`
	CertData   string `json:"certData,omitempty"`
	KeyData    string `json:"keyData,omitempty"`
}

// AWSAuth logs in to an EKS cluster.
type AWSAuth struct {
	ClusterName string `json:"clusterName,omitempty"`
	RoleARN     string `json:"roleARN,omitempty"`
	Profile     string `json:"profile,omitempty"`
}

// ClusterInfo is the state of a cluster.
type ClusterInfo struct {
	ConnectionState   ConnectionState `json:"connectionState"`
	ServerVersion     string          `json:"serverVersion,omitempty"`
	ApplicationsCount int             `json:"applicationsCount"`
	CacheInfo         CacheInfo       `json:"cacheInfo"`
}

// CacheInfo is the size of the live cache on the replica that answers.
type CacheInfo struct {
	ResourcesCount int `json:"resourcesCount,omitzero"`
	APIsCount      int `json:"apisCount,omitzero"`
}

// A ClusterQuery names a cluster; in a list it is optional. ID is a server, or with IDType "name" a name.
type ClusterQuery struct {
	Server string `json:"server,omitempty"`
	Name   string `json:"name,omitempty"`
	ID     string `json:"id.value,omitempty"`
	IDType string `json:"id.type,omitempty"`
}

// SaveCluster creates or updates a cluster. UpdatedFields, if set, are the only ones that an update takes.
type SaveCluster struct {
	ClusterQuery
	Cluster       Cluster  `json:"cluster" rest:"body"`
	Upsert        bool     `json:"upsert,omitzero"`
	UpdatedFields []string `json:"updatedFields,omitempty"`
}

// A Certificate is a trusted SSH host key or TLS certificate. CertType is ssh or https.
type Certificate struct {
	ServerName  string `json:"serverName"`
	CertType    string `json:"certType"`
	CertSubType string `json:"certSubType"`
	CertData    []byte `json:"certData,omitempty"`
	CertInfo    string `json:"certInfo"`
}

// A CertificateQuery selects certificates. An empty field, or "*", matches any.
type CertificateQuery struct {
	HostNamePattern string `json:"hostNamePattern,omitempty"`
	CertType        string `json:"certType,omitempty"`
	CertSubType     string `json:"certSubType,omitempty"`
}

// CreateCertificates adds certificates. Only with Upsert do they replace others of the same host and type.
type CreateCertificates struct {
	Certificates List[Certificate] `json:"certificates" rest:"body"`
	Upsert       bool              `json:"upsert,omitzero"`
}
