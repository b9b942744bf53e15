# yaml-language-server: $schema=../../schemas/reconciler.json
apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata:
  name: wait-for-crds
spec:
  parent:
    apiVersion: example.com/v1
    kind: Backend
  children:
    - id: route
      object:
        apiVersion: example.com/v1
        kind: Route
        metadata:
          name: ${{ parent.metadata.name }}
        spec:
          host: ${{ parent.spec.host }}
    - id: monitor
      optional: true
      object:
        apiVersion: example.com/v1
        kind: Monitor
        metadata:
          name: ${{ parent.metadata.name }}
        spec:
          target: ${{ parent.spec.host }}
  status: {}
