{{- /*
These are not in crds/, which tools that render a chart apply over what the cluster has. Once served, they leave the
release, and the annotations keep them from being deleted with every Application in them.
*/}}
{{- range .Files.Get "definitions.yaml" | splitList "\n---\n" }}
{{- $crd := fromYaml . }}
{{- if and $.Values.crds (not ($.Capabilities.APIVersions.Has (print "argoproj.io/v1alpha1/" $crd.spec.names.kind))) }}
{{- $_ := set $crd.metadata "annotations" (dict
  "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false") }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
