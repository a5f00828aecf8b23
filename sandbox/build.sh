#!/usr/bin/env bash
# Builds the launcher into bin/ and, unless KUBEBUILDER_ASSETS holds one, the control plane.
set -euo pipefail
cd "$(dirname "$0")"

go build -o ../bin/sandbox .
if [[ -n ${KUBEBUILDER_ASSETS:-} ]]; then
	exit
fi

version=$(awk '$1 == "k8s.io/kubernetes" { print $2 }' go.mod)
IFS=. read -r major minor _ <<<"${version#v}"
if [[ ! -e ../bin/controlplane ]]; then
	echo "Building etcd and Kubernetes $version from Go modules, for the sandbox cluster."
	echo "The first time, this compiles over 2,000 packages, which takes several minutes. Go then caches them."
	echo "To skip it, set KUBEBUILDER_ASSETS to a folder with etcd, kube-apiserver and kube-controller-manager."
fi

# Kubernetes learns its version from the linker. The filter turns the names of packages into a count.
stamp=k8s.io/component-base/version
go build -v -o ../bin/controlplane \
	-ldflags "-s -w -X $stamp.gitVersion=$version -X $stamp.gitMajor=$major -X $stamp.gitMinor=$minor" \
	./controlplane 2>&1 | {
	compiled=0
	while IFS= read -r line; do
		if [[ $line == *[\ :]* ]]; then
			echo "$line"
		elif ((++compiled % 100 == 0)); then
			echo "  $compiled packages compiled in $SECONDS s"
		fi
	done
}
