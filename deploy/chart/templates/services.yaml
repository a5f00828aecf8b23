apiVersion: v1
kind: Service
metadata:
  name: plumb
  {{- include "plumb.metadata" . | nindent 2 }}
spec:
  selector: {app.kubernetes.io/name: plumb}
  ports:
    - {name: http, port: 80, targetPort: web}
    - {name: https, port: 443, targetPort: web}
---
# Metrics need no login, so they stay off the Service that gets exposed.
apiVersion: v1
kind: Service
metadata:
  name: plumb-metrics
  {{- include "plumb.metadata" . | nindent 2 }}
spec:
  selector: {app.kubernetes.io/name: plumb}
  publishNotReadyAddresses: true
  ports:
    - {name: metrics, port: 8082, targetPort: metrics}
