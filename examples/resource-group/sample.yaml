apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
---
apiVersion: example.com/v1
kind: ResourceGroup
metadata:
  name: shop
  generation: 1
spec:
  resources:
    - {kind: ConfigMap, name: settings}
    - {group: apps, kind: Deployment, name: web}
# As the applier writes it.
status:
  observedGeneration: 1
