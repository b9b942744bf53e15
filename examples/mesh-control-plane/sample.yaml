apiVersion: example.com/v1
kind: Mesh
metadata:
  name: main
