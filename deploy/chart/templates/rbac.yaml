apiVersion: v1
kind: ServiceAccount
metadata:
  name: plumb
  {{- include "plumb.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}

{{- $own := include "plumb.ownRules" . | fromYamlArray }}
{{- include "plumb.grant" (dict "top" . "name" "plumb" "namespace" .Release.Namespace "rules" $own) }}

{{- /* The name keeps several installations apart. */}}
{{- $name := print "plumb-" .Release.Namespace }}
{{- range uniq (.Values.confineTo | default list) }}
{{- include "plumb.grant" (dict "top" $ "name" $name "namespace" . "rules" $.Values.rules) }}
{{- else }}
{{- include "plumb.grant" (dict "top" . "name" $name "rules" .Values.rules) }}
{{- end }}
