apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  settings.yaml: |
    {{- toYaml .Values.settings | nindent 4 }}
