# The API server accepts a repeated variable, but server-side apply does not. Both count: LABEL reads the first.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
        - name: web
          image: nginx:1.27
          env:
            - name: MODE
              value: default
            - name: LABEL
              value: was-$(MODE)
            - name: MODE
              value: override
