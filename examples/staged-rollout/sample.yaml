apiVersion: example.com/v1
kind: Cache
metadata:
  name: canary
  labels: {tier: canary}
spec: {}
---
apiVersion: example.com/v1
kind: Cache
metadata:
  name: shop
spec: {}
