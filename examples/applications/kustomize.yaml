apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: kustomize
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/examples.git
    targetRevision: main
    path: kustomize/production
  destination:
    server: https://kubernetes.default.svc
    namespace: kustomize
  syncPolicy:
    automated:
      prune: true
      selfHeal: true
    syncOptions:
      - CreateNamespace=true
