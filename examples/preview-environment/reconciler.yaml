# yaml-language-server: $schema=../../schemas/reconciler.json
apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata:
  name: preview-environment
spec:
  parent:
    apiVersion: example.com/v1
    kind: Preview
    deleteWhen: elapsed(vars.start, parent.spec.ttl)
    crd:
      scope: Cluster
      fields:
        image: string | required=true
        ttl: string | default=24h pattern="^([0-9]+[smhd])+$"
      columns:
        - {name: URL, type: string, jsonPath: .status.url}
        - {name: Expires, type: string, jsonPath: .status.expiresAt}
  allowNamespaces: [preview-*]
  # An expired Preview counts as its three children, and many expire on an ordinary day.
  brake: {maxDeletes: 50%, atLeast: 30}
  vars:
    start: ${{ parent.metadata.creationTimestamp }}
    namespace: ${{ dnsname('preview-' ~ parent.metadata.name) }}
  children:
    - id: namespace
      object:
        apiVersion: v1
        kind: Namespace
        metadata:
          name: ${{ vars.namespace }}
    - id: deployment
      dependsOn: [namespace]
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: app
          namespace: ${{ vars.namespace }}
        spec:
          selector:
            matchLabels: {app: preview}
          template:
            metadata:
              labels: {app: preview}
            spec:
              containers:
                - name: app
                  image: ${{ parent.spec.image }}
    - id: service
      dependsOn: [namespace]
      object:
        apiVersion: v1
        kind: Service
        metadata:
          name: app
          namespace: ${{ vars.namespace }}
        spec:
          selector: {app: preview}
          ports:
            - port: 80
  status:
    fields:
      url: http://app.${{ vars.namespace }}.svc
      expiresAt: ${{ timeadd(vars.start, parent.spec.ttl) }}
