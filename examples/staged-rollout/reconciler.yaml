# yaml-language-server: $schema=../../schemas/reconciler.json
apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata:
  name: staged-rollout
spec:
  parent:
    apiVersion: example.com/v1
    kind: Cache
    crd:
      fields:
        mode: string | default=persistent
  rollout:
    steps:
      - selector: {matchLabels: {tier: canary}}
      - approve: true
    soak: 5m
    deadline: 10m
    onFailure: Rollback
  brake:
    maxDeletes: 25%
  vars:
    image: redis:7
    labels:
      example.com/cache: ${{ parent.metadata.name }}
  children:
    - id: volume
      when: parent.spec.mode == 'persistent'
      object:
        apiVersion: v1
        kind: PersistentVolumeClaim
        metadata:
          name: ${{ parent.metadata.name }}
        spec:
          accessModes: [ReadWriteOnce]
          resources:
            requests: {storage: 1Gi}
    - id: server
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: ${{ parent.metadata.name }}
        spec:
          selector:
            matchLabels: ${{ vars.labels }}
          template:
            metadata:
              labels: ${{ vars.labels }}
            spec:
              containers:
                - name: redis
                  image: ${{ vars.image }}
