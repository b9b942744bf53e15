apiVersion: example.com/v1
kind: Feature
metadata:
  name: legacy-login
spec:
  retired: false
---
apiVersion: example.com/v1
kind: Workload
metadata:
  name: login
  labels:
    example.com/when-retired: stay-available
spec: {image: nginx, feature: legacy-login}
---
apiVersion: example.com/v1
kind: Workload
metadata:
  name: tokens
  labels:
    example.com/when-retired: remove-conditions
spec: {image: nginx, feature: legacy-login}
