apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata:
  name: app
spec:
  parent: {apiVersion: bench.example.com/v1, kind: App}
  children:
    - id: config
      object:
        apiVersion: v1
        kind: ConfigMap
        metadata: &named
          name: ${{ parent.metadata.name }}
        data:
          message: ${{ parent.spec.message }}
    - id: account
      object: {apiVersion: v1, kind: ServiceAccount, metadata: *named}
    - id: deployment
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata: *named
        spec:
          replicas: 1
          selector:
            matchLabels: &labels
              app: ${{ parent.metadata.name }}
          template:
            metadata: {labels: *labels}
            spec:
              serviceAccountName: ${{ parent.metadata.name }}
              containers:
                - name: app
                  image: ${{ parent.spec.image }}
  status:
    fields:
      readyReplicas: ${{ children.deployment.status.readyReplicas | default(0) }}
