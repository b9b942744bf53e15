apiVersion: platform.example.com/v1
kind: Site
metadata:
  name: docs
spec:
  tier: premium
---
apiVersion: platform.example.com/v1
kind: Api
metadata:
  name: orders
spec:
  image: registry.example.com/orders:1
  workers: 2
---
apiVersion: platform.example.com/v1
kind: Report
metadata:
  name: sales
spec:
  image: registry.example.com/sales:1
