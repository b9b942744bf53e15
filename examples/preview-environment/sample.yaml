apiVersion: example.com/v1
kind: Preview
metadata:
  name: checkout
spec:
  image: nginx:1.27
  ttl: 5m
