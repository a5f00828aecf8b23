apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: mutating-webhook
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/examples.git
    targetRevision: main
    path: mutating-webhook
  destination:
    server: https://kubernetes.default.svc
    namespace: mutating-webhook
  syncPolicy:
    automated:
      prune: true
      selfHeal: true
    syncOptions:
      - CreateNamespace=true
