{{/* `plumb install` finds what it made earlier by the second label. */}}
{{- define "plumb.labels" -}}
app.kubernetes.io/name: plumb
plumb.dev/installation: {{ quote .Release.Namespace }}
{{- end }}

{{- define "plumb.metadata" -}}
namespace: {{ quote .Release.Namespace }}
labels:
  {{- include "plumb.labels" . | nindent 2 }}
{{- end }}

{{- define "plumb.image" -}}
{{ .Values.image }}
{{- if not (regexMatch "[:@][^/]*$" .Values.image) }}:{{ .Values.version | default .Chart.AppVersion }}{{ end }}
{{- end }}

{{- define "plumb.securityContext" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{/* A role and its binding to Plumb's account. Without a namespace, they are the cluster's. */}}
{{- define "plumb.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $labels := include "plumb.labels" .top | fromYaml }}
{{- $metadata := merge (dict "labels" $labels) (pick . "name" "namespace") }}
{{- $rules := list }}
{{- range .rules }}
{{- $rule := deepCopy . }}
{{- if $.top.Values.shadow }}
{{- $_ := set $rule "verbs" (list "get" "list" "watch") }}
{{- end }}
{{- $rules = append $rules $rule }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
rules: {{ toJson $rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: plumb, namespace: {{ quote .top.Release.Namespace }}}
{{- end }}

{{- define "plumb.ownRules" -}}
- apiGroups: [argoproj.io]
  resources: [applications, appprojects, applicationsets]
  verbs: [get, list, watch, create, update, patch, delete]
# Where owner references are policed, an ApplicationSet's Applications need the second.
- {apiGroups: [argoproj.io], resources: [applicationsets/status, applicationsets/finalizers], verbs: [get, update, patch]}
- {apiGroups: [""], resources: [configmaps, secrets], verbs: [get, list, watch, create, update, patch, delete]}
- {apiGroups: [""], resources: [events], verbs: [list, create]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, update, patch, delete]}
{{- end }}
