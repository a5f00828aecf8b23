# One replica, with rights in its own namespace only. The CRDs are in ../../crds.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [plumb.yaml]
