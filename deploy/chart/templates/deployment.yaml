{{- $image := include "plumb.image" . }}
{{- $securityContext := include "plumb.securityContext" . | fromYaml -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: plumb
  {{- include "plumb.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: plumb}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {{ merge (dict "app.kubernetes.io/name" "plumb") (.Values.podLabels | default dict) | toJson }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: plumb
      enableServiceLinks: false
      securityContext: {{ toJson .Values.podSecurityContext }}
      {{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: plumb}
        {{- end }}
      {{- with .Values.initContainers }}
      initContainers:
        {{- range . }}
        {{- $container := deepCopy . }}
        {{- $_ := set $container "image" (.image | default $image) }}
        {{- $_ = set $container "securityContext" (.securityContext | default $securityContext) }}
        - {{ toJson $container }}
        {{- end }}
      {{- end }}
      containers:
        - name: plumb
          image: {{ quote $image }}
          args:
            - serve
            - --namespace=$(POD_NAMESPACE)
            - --data-dir=/var/cache/plumb
            - --log-format=json
            - --metrics-application-conditions=ComparisonError,InvalidSpecError,SyncError,UnknownError
            {{- if .Values.shadow }}
            - --shadow
            {{- end }}
            {{- range .Values.args }}
            - {{ toJson . }}
            {{- end }}
          env:
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: web, containerPort: 8080}
            - {name: metrics, containerPort: 8082}
          startupProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 2, failureThreshold: 150}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 5, timeoutSeconds: 5}
          # This one does not depend on the cluster: a restart would only lose the caches.
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5, failureThreshold: 6}
          resources: {{ toJson .Values.resources }}
          securityContext: {{ toJson $securityContext }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: cache, mountPath: /var/cache/plumb}
            - {name: tmp, mountPath: /tmp}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: plumb
  {{- include "plumb.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: plumb}
{{- end }}
