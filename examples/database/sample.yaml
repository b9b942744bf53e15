apiVersion: example.com/v1
kind: Database
metadata:
  name: orders
spec:
  version: "1.0"
