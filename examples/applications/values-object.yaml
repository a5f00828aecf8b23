apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: values-object
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/examples.git
    targetRevision: main
    path: values-object
    helm:
      valuesObject:
        settings:
          retries: 3
          limits:
            uploads: {size: 10Mi}
          routes:
            - {path: /, backend: web}
  destination:
    server: https://kubernetes.default.svc
    namespace: values-object
  syncPolicy:
    automated:
      prune: true
      selfHeal: true
    syncOptions:
      - CreateNamespace=true
