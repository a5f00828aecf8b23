apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: duplicate-env
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/examples.git
    targetRevision: main
    path: duplicate-env
  destination:
    server: https://kubernetes.default.svc
    namespace: duplicate-env
  syncPolicy:
    automated:
      prune: true
      selfHeal: true
    syncOptions:
      - CreateNamespace=true
