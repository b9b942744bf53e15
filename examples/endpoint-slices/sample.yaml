apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    example.com/slices: enabled
---
apiVersion: example.com/v1
kind: Endpoint
metadata: {name: web-1, namespace: shop}
spec: {address: 192.0.2.1}
---
apiVersion: example.com/v1
kind: Endpoint
metadata: {name: web-2, namespace: shop}
spec: {address: 192.0.2.2}
