# Generated from deploy/chart by `make manifests`. Do not edit.
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: plumb
  name: plumb
  namespace: argocd
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: plumb
  name: plumb
  namespace: argocd
rules:
- apiGroups:
  - argoproj.io
  resources:
  - applications
  - appprojects
  - applicationsets
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - argoproj.io
  resources:
  - applicationsets/status
  - applicationsets/finalizers
  verbs:
  - get
  - update
  - patch
- apiGroups:
  - ""
  resources:
  - configmaps
  - secrets
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
  - create
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - watch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: plumb
  name: plumb-argocd
  namespace: argocd
rules:
- apiGroups:
  - '*'
  resources:
  - '*'
  verbs:
  - '*'
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: plumb
  name: plumb
  namespace: argocd
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: plumb
subjects:
- kind: ServiceAccount
  name: plumb
  namespace: argocd
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: plumb
  name: plumb-argocd
  namespace: argocd
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: plumb-argocd
subjects:
- kind: ServiceAccount
  name: plumb
  namespace: argocd
---
apiVersion: v1
kind: Secret
metadata:
  labels:
    app.kubernetes.io/name: plumb
    argocd.argoproj.io/secret-type: cluster
  name: plumb-local-cluster
  namespace: argocd
stringData:
  name: in-cluster
  namespaces: argocd
  server: https://kubernetes.default.svc
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/name: plumb
  name: plumb
  namespace: argocd
spec:
  ports:
  - name: http
    port: 80
    targetPort: web
  - name: https
    port: 443
    targetPort: web
  selector:
    app.kubernetes.io/name: plumb
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/name: plumb
  name: plumb-metrics
  namespace: argocd
spec:
  ports:
  - name: metrics
    port: 8082
    targetPort: metrics
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: plumb
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/name: plumb
  name: plumb
  namespace: argocd
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: plumb
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: plumb
    spec:
      containers:
      - args:
        - serve
        - --namespace=$(POD_NAMESPACE)
        - --data-dir=/var/cache/plumb
        - --log-format=json
        - --metrics-application-conditions=ComparisonError,InvalidSpecError,SyncError,UnknownError
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        image: plumb:dev
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /healthz
            port: metrics
          timeoutSeconds: 5
        name: plumb
        ports:
        - containerPort: 8080
          name: web
        - containerPort: 8082
          name: metrics
        readinessProbe:
          httpGet:
            path: /readyz
            port: metrics
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          limits:
            cpu: 2
            memory: 2Gi
          requests:
            cpu: 100m
            memory: 256Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        startupProbe:
          failureThreshold: 150
          httpGet:
            path: /healthz
            port: metrics
          periodSeconds: 2
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - mountPath: /var/cache/plumb
          name: cache
        - mountPath: /tmp
          name: tmp
      enableServiceLinks: false
      securityContext:
        fsGroup: 999
        runAsGroup: 999
        runAsNonRoot: true
        runAsUser: 999
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: plumb
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/name: plumb
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      - labelSelector:
          matchLabels:
            app.kubernetes.io/name: plumb
        maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - emptyDir: {}
        name: cache
      - emptyDir: {}
        name: tmp
