# An image with neither tag nor digest gets `version` as its tag, or else the chart's appVersion.
image: plumb
version: ""
imagePullSecrets: []

# Replicas share out the Applications. Several get a PodDisruptionBudget.
replicas: 1

# The only namespaces of this cluster that Plumb may deploy to. With any, it gets no rights on the cluster as a whole.
confineTo: []

# What Plumb may do where it deploys.
rules:
  - {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}

# Compare and show, but change nothing. Plumb then gets the right to read, and no other.
shadow: false

# Whether to add those of Argo CD's CRDs that the cluster does not serve. They are never replaced or removed.
crds: true

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {cpu: 2, memory: 2Gi}

# Argo CD's user, so that plugins' sidecars keep theirs. On OpenShift, set the three numbers to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 999
  runAsGroup: 999
  fsGroup: 999
  seccompProfile: {type: RuntimeDefault}

# Each of these is added to Plumb's container.
args: []
env: []
volumeMounts: []

# Each of these is added to the Pod. A container that names no image or securityContext gets Plumb's.
initContainers: []
volumes: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""

serviceAccountAnnotations: {}

monitoring:
  # A ServiceMonitor and a PrometheusRule, for the Prometheus operator.
  prometheus: false
  # A ConfigMap for Grafana's dashboard sidecar.
  grafana: false
  # Labels for these three.
  labels: {}
