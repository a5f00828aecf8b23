# One replica, which may deploy anywhere. The CRDs are in ../../crds.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [plumb.yaml]
