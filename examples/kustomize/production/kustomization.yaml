resources:
  - ../base
namePrefix: production-
images:
  - name: httpd
    newTag: "2.4"
configMapGenerator:
  - name: api
    behavior: merge
    literals:
      - LOG_LEVEL=warning
