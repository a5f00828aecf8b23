package argo

import "github.com/plumbcd/plumb/manifest"

// A Generator gives sets of parameters, and Selector filters them. It is usually of one kind.
type Generator struct {
	List                    *ListGenerator        `json:"list,omitzero"`
	Clusters                *ClusterGenerator     `json:"clusters,omitzero"`
	Git                     *GitGenerator         `json:"git,omitzero"`
	SCMProvider             *SCMGenerator         `json:"scmProvider,omitzero"`
	ClusterDecisionResource *DecisionGenerator    `json:"clusterDecisionResource,omitzero"`
	PullRequest             *PullRequestGenerator `json:"pullRequest,omitzero"`
	Matrix                  *CombiningGenerator   `json:"matrix,omitzero"`
	Merge                   *CombiningGenerator   `json:"merge,omitzero"`
	Plugin                  *PluginGenerator      `json:"plugin,omitzero"`
	Selector                Selector              `json:"selector,omitzero"`
	Rest                    Rest                  `json:",embed"`
}

// GeneratorBase holds the fields that most kinds of generator have.
type GeneratorBase struct {
	Template            manifest.Object   `json:"template,omitempty"`
	Values              map[string]string `json:"values,omitempty"`
	RequeueAfterSeconds *int64            `json:"requeueAfterSeconds,omitzero"`
	Rest                Rest              `json:",embed"`
}

// A ListGenerator gives the parameters that are written in it.
type ListGenerator struct {
	GeneratorBase
	Elements     []manifest.Object `json:"elements"`
	ElementsYaml string            `json:"elementsYaml,omitempty"`
}

// A ClusterGenerator gives the registered clusters.
type ClusterGenerator struct {
	GeneratorBase
	Selector Selector `json:"selector,omitzero"`
	FlatList bool     `json:"flatList,omitzero"`
}

// A GitGenerator gives a repository's folders, or the content of its files.
type GitGenerator struct {
	GeneratorBase
	RepoURL         string        `json:"repoURL"`
	Revision        string        `json:"revision"`
	Directories     []PathPattern `json:"directories,omitempty"`
	Files           []PathPattern `json:"files,omitempty"`
	PathParamPrefix string        `json:"pathParamPrefix,omitempty"`
}

// A PathPattern includes the paths that match it, or excludes them.
type PathPattern struct {
	Path    string `json:"path"`
	Exclude bool   `json:"exclude,omitzero"`
}

// A CombiningGenerator is a matrix, or with MergeKeys a merge.
type CombiningGenerator struct {
	GeneratorBase
	Generators []Generator `json:"generators"`
	MergeKeys  []string    `json:"mergeKeys,omitempty"`
}

// A DecisionGenerator gives the clusters that the status of other objects names.
type DecisionGenerator struct {
	GeneratorBase
	ConfigMapRef  string   `json:"configMapRef"`
	Name          string   `json:"name,omitempty"`
	LabelSelector Selector `json:"labelSelector,omitzero"`
}

// A PluginGenerator asks an HTTP service for parameters.
type PluginGenerator struct {
	GeneratorBase
	ConfigMapRef struct {
		Name string `json:"name"`
	} `json:"configMapRef"`
	Input struct {
		Parameters manifest.Object `json:"parameters,omitempty"`
	} `json:"input,omitzero"`
}

// A PullRequestGenerator gives the pull requests of a repository.
type PullRequestGenerator struct {
	GeneratorBase
	CodeHosts
	AzureDevOps                 *CodeHost           `json:"azuredevops,omitzero"`
	Filters                     []PullRequestFilter `json:"filters,omitempty"`
	ContinueOnRepoNotFoundError bool                `json:"continueOnRepoNotFoundError,omitzero"`
}

// A PullRequestFilter holds regular expressions, all of which must match.
type PullRequestFilter struct {
	BranchMatch       string `json:"branchMatch,omitempty"`
	TargetBranchMatch string `json:"targetBranchMatch,omitempty"`
	TitleMatch        string `json:"titleMatch,omitempty"`
}

// An SCMGenerator gives the repositories of an organisation, and their branches.
type SCMGenerator struct {
	GeneratorBase
	CodeHosts
	AzureDevOps   *CodeHost       `json:"azureDevOps,omitzero"`
	AWSCodeCommit manifest.Object `json:"awsCodeCommit,omitzero"`
	Filters       []SCMFilter     `json:"filters,omitempty"`
	CloneProtocol string          `json:"cloneProtocol,omitempty"`
}

// An SCMFilter holds regular expressions and paths, all of which must match.
type SCMFilter struct {
	RepositoryMatch string   `json:"repositoryMatch,omitempty"`
	LabelMatch      string   `json:"labelMatch,omitempty"`
	BranchMatch     string   `json:"branchMatch,omitempty"`
	PathsExist      []string `json:"pathsExist,omitempty"`
	PathsDoNotExist []string `json:"pathsDoNotExist,omitempty"`
}

// CodeHosts are the services that pull request and SCM generators spell alike.
type CodeHosts struct {
	GitHub          *CodeHost `json:"github,omitzero"`
	GitLab          *CodeHost `json:"gitlab,omitzero"`
	Gitea           *CodeHost `json:"gitea,omitzero"`
	Bitbucket       *CodeHost `json:"bitbucket,omitzero"`
	BitbucketServer *CodeHost `json:"bitbucketServer,omitzero"`
}

// A CodeHost says how to reach a service such as GitHub, and what to list there. Each uses some of the fields.
type CodeHost struct {
	API      string `json:"api,omitempty"`
	Insecure bool   `json:"insecure,omitzero"`
	CARef    *struct {
		ConfigMapName string `json:"configMapName"`
		Key           string `json:"key"`
	} `json:"caRef,omitzero"`

	TokenRef       *SecretRef `json:"tokenRef,omitzero"`
	AccessTokenRef *SecretRef `json:"accessTokenRef,omitzero"`
	AppSecretName  string     `json:"appSecretName,omitempty"`
	User           string     `json:"user,omitempty"`
	AppPasswordRef *SecretRef `json:"appPasswordRef,omitzero"`
	BasicAuth      *struct {
		Username    string     `json:"username"`
		PasswordRef *SecretRef `json:"passwordRef"`
	} `json:"basicAuth,omitzero"`
	BearerToken *struct {
		TokenRef *SecretRef `json:"tokenRef"`
	} `json:"bearerToken,omitzero"`

	Organization string `json:"organization,omitempty"`
	Owner        string `json:"owner,omitempty"`
	Group        string `json:"group,omitempty"`
	Project      string `json:"project,omitempty"`
	TeamProject  string `json:"teamProject,omitempty"`
	Repo         string `json:"repo,omitempty"`

	Labels                []string `json:"labels,omitempty"`
	PullRequestState      string   `json:"pullRequestState,omitempty"`
	Topic                 string   `json:"topic,omitempty"`
	AllBranches           bool     `json:"allBranches,omitzero"`
	IncludeSubgroups      bool     `json:"includeSubgroups,omitzero"`
	IncludeSharedProjects *bool    `json:"includeSharedProjects,omitzero"`
	ExcludeArchivedRepos  bool     `json:"excludeArchivedRepos,omitzero"`
	Rest                  Rest     `json:",embed"`
}

// A SecretRef names one key of a Secret in the set's namespace.
type SecretRef struct {
	SecretName string `json:"secretName"`
	Key        string `json:"key"`
}
