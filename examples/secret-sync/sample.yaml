apiVersion: v1
kind: Namespace
metadata:
  name: platform
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    example.com/tier: web
---
apiVersion: v1
kind: Secret
metadata:
  name: api-token
  namespace: platform
type: Opaque
stringData:
  token: sample
---
apiVersion: example.com/v1
kind: SecretMirror
metadata:
  name: api-token
spec:
  source: {namespace: platform, name: api-token}
  namespaceSelector:
    matchLabels: {example.com/tier: web}
