apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: boolean-for-string
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/examples.git
    targetRevision: main
    path: boolean-for-string
  destination:
    server: https://kubernetes.default.svc
    namespace: boolean-for-string
  syncPolicy:
    automated:
      prune: true
      selfHeal: true
    syncOptions:
      - CreateNamespace=true
