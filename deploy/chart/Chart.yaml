apiVersion: v2
name: plumb
description: Keeps Kubernetes clusters equal to what git says, with Argo CD's resources and settings
# `make chart` sets both to the release.
version: 0.0.0
appVersion: dev
kubeVersion: ">=1.29.0-0"
