// Package tool runs Helm, Kustomize and Jsonnet inside a worker process. A worker takes one Job at a time, and gets
// every file, download and lookup by a Call to its parent, which decides what it may see and records what it saw.
package tool

import (
	"errors"
	"fmt"

	"github.com/plumbcd/plumb/internal/argo"
	"github.com/plumbcd/plumb/internal/source"
	"github.com/plumbcd/plumb/manifest"
)

// MaxSize bounds the files of one chart or folder, and the objects of one application.
const MaxSize = 100 << 20

// A Place is a path in one of the trees that the parent holds.
type Place struct {
	Tree int
	Path string
}

// A File is a name and its content.
type File struct {
	Name string
	Data []byte
	// Generated says that nobody wrote the text, so that its lines mean nothing.
	Generated bool
}

// A Job is one run of one tool. Exactly one of its pointers is set.
type Job struct {
	Dir             Place
	KubeVersion     string
	APIVersions     []string
	PassCredentials bool // for the charts that are pulled

	Helm      *Helm
	Kustomize *Kustomize
	Jsonnet   *Jsonnet
	Patch     *Patch
}

// Helm holds the arguments of "helm template".
type Helm struct {
	Release, Namespace                         string
	Values                                     []File // lowest first
	Parameters                                 []argo.HelmParameter
	FileParameters                             []File
	SkipCRDs, SkipTests, SkipHooks, SkipSchema bool
}

// Kustomize holds the arguments of "kustomize edit" and "kustomize build".
type Kustomize struct {
	Edits argo.Kustomize
	KustomizeOptions
}

// KustomizeOptions are the flags of "kustomize build".
type KustomizeOptions struct {
	EnableHelm     bool
	Unrestricted   bool // files may come from outside the kustomization's folder
	ManagedByLabel bool
}

// Jsonnet names the files to evaluate. They and the libraries are relative to the root of the tree.
type Jsonnet struct {
	Files []string
	argo.Jsonnet
}

// Patch holds objects that are already rendered, and the patches to apply to them.
type Patch struct {
	Manifests []manifest.Packed
	Patches   []argo.KustomizePatch
}

// An Op is what a Call asks for.
type Op uint8

// The operations of a Call.
const (
	Done    Op = iota // the job has ended, with Outcome
	Open              // Place → Dir, Path and Data
	Chart             // Place → Files, less those of .helmignore
	Archive           // Place → Files
	Obtain            // Remote → Tree for a Ref, otherwise Data
	Probe             // Remote → whether the URL is a file; a failure is Missing
)

// A Remote is an input from outside the application's sources. One of its fields is set.
type Remote struct {
	Ref    source.Ref
	URL    string
	Lookup Lookup
}

// IsLookup reports whether the input comes from the cluster.
func (r Remote) IsLookup() bool { return r.URL == "" && r.Ref.URL == "" }

// Lookup holds the arguments of Helm's function of that name.
type Lookup struct{ APIVersion, Kind, Namespace, Name string }

// A Call is a message from the worker.
type Call struct {
	Op      Op
	Place   Place
	Remote  Remote
	Outcome Outcome
}

// A Reply answers a Call.
type Reply struct {
	Err     string
	Missing bool
	Dir     bool
	Path    string // once links are followed
	Data    []byte
	Files   []File
	Tree    int
}

// An Outcome is what a job made, and what it learnt of the cluster on the way.
type Outcome struct {
	Manifests []manifest.Packed
	Faults    []Fault

	RanHelm         bool
	UsedKubeVersion bool
	UsedAllAPIs     bool
	AskedAPIs       []string
}

// A Fault is a manifest.Error in a form that can be sent.
type Fault struct {
	File, Object, Message string
	Line                  int
	Path                  manifest.Path
}

// FaultsOf takes an error apart.
func FaultsOf(err error) []Fault {
	var faults []Fault
	const most = 500
	all := manifest.Split(err)
	if len(all) > most {
		all = append(all[:most-1], fmt.Errorf("%d more faults are not listed", len(all)-most+1))
	}
	for _, single := range all {
		fault := Fault{Message: single.Error()}
		if e, ok := single.(*manifest.Error); ok { //nolint:errorlint // a wrapper's words would be lost
			fault = Fault{File: e.File, Line: e.Line, Object: e.Object, Path: e.Path, Message: e.Err.Error()}
		}
		faults = append(faults, fault)
	}
	return faults
}

// Join is the inverse of FaultsOf.
func Join(faults []Fault) error {
	errs := make([]error, len(faults))
	for i, f := range faults {
		errs[i] = &manifest.Error{File: f.File, Line: f.Line, Object: f.Object, Path: f.Path, Err: errors.New(f.Message)}
	}
	return errors.Join(errs...)
}
