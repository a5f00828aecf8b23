apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: newer-fields
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/examples.git
    targetRevision: main
    path: newer-fields
  destination:
    server: https://kubernetes.default.svc
    namespace: newer-fields
  syncPolicy:
    automated:
      prune: true
      selfHeal: true
    syncOptions:
      - CreateNamespace=true
