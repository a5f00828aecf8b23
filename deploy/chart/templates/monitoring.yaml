{{- $labels := merge (include "plumb.labels" . | fromYaml) (.Values.monitoring.labels | default dict) }}
{{- $metadata := dict "name" "plumb" "namespace" .Release.Namespace "labels" $labels }}
{{- if .Values.monitoring.prometheus }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{ toJson $metadata }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {app.kubernetes.io/name: plumb}
  endpoints:
    # The label "namespace" is the Application's.
    - {port: metrics, honorLabels: true}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
spec: {{ .Files.Get "monitoring/alerts.yaml" | fromYaml | toJson }}
{{- end }}
{{- if .Values.monitoring.grafana }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: plumb-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{ merge (dict) $labels (dict "grafana_dashboard" "1") | toJson }}
data:
  plumb.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
