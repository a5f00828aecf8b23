# Wrong on purpose: the value below needs quotes, and the demo commits that fix.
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
            - name: NEW_CHECKOUT
              value: {{ .Values.newCheckout }}
