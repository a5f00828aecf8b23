apiVersion: v2
name: boolean-for-string
version: 1.0.0
