resources:
  - deployment.yaml
configMapGenerator:
  - name: api
    literals:
      - LOG_LEVEL=debug
