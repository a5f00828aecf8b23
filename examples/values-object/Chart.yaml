apiVersion: v2
name: values-object
version: 1.0.0
