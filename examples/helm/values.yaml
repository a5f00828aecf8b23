replicas: 1
image:
  repository: nginx
  tag: latest
