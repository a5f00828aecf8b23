{{- /*
Tells Plumb where it may look, unless the installation has its own Secret for this cluster. Argo CD would obey the
Secret too, so a shadow adds none.
*/}}
{{- if .Values.confineTo }}
{{- $server := "https://kubernetes.default.svc" }}
{{- $described := false }}
{{- $wanted := not .Values.shadow }}
{{- range (lookup "v1" "Secret" .Release.Namespace "").items }}
{{- if eq .metadata.name "plumb-local-cluster" }}
{{- $wanted = true }}
{{- else if and
  (eq (dig "metadata" "labels" "argocd.argoproj.io/secret-type" "" .) "cluster")
  (eq (dig "data" "server" "" . | b64dec | trim | trimSuffix "/") $server)
  (not (dig "data" "project" "" .)) }}
{{- $described = true }}
{{- end }}
{{- end }}
{{- if and $wanted (not $described) }}
apiVersion: v1
kind: Secret
metadata:
  name: plumb-local-cluster
  {{- include "plumb.metadata" . | nindent 2 }}
    argocd.argoproj.io/secret-type: cluster
stringData:
  name: in-cluster
  server: {{ $server }}
  namespaces: {{ join "," .Values.confineTo | quote }}
{{- end }}
{{- end }}
