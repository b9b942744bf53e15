# yaml-language-server: $schema=../../schemas/reconciler.json
apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata:
  name: pod-set
spec:
  parent:
    apiVersion: example.com/v1
    kind: PodSet
    crd:
      fields:
        image: string | required=true
        replicas: integer | default=1 minimum=0 maximum=100
        storage: k8s.Quantity | default=1Gi
      scale: {labelSelectorPath: .status.selector}
  vars:
    name: ${{ parent.metadata.name }}-${{ item }}
    labels:
      example.com/pod-set: ${{ parent.metadata.name }}
  children:
    - id: service
      object:
        apiVersion: v1
        kind: Service
        metadata:
          name: ${{ parent.metadata.name }}
        spec:
          clusterIP: None
          selector: ${{ vars.labels }}
    - id: claims
      forEach: range(parent.spec.replicas)
      ownership: CreateOnly
      onDelete: Orphan
      # Most storage classes bind a claim only once a Pod uses it.
      readyWhen: true
      object:
        apiVersion: v1
        kind: PersistentVolumeClaim
        metadata:
          name: data-${{ vars.name }}
        spec:
          accessModes: [ReadWriteOnce]
          resources:
            requests: {storage: "${{ parent.spec.storage }}"}
    - id: pods
      forEach: range(parent.spec.replicas)
      dependsOn: [service, claims]
      rolling: {maxUnavailable: 1}
      onImmutable: Recreate
      object:
        apiVersion: v1
        kind: Pod
        metadata:
          name: ${{ vars.name }}
          labels: ${{ vars.labels }}
        spec:
          hostname: ${{ vars.name }}
          subdomain: ${{ parent.metadata.name }}
          containers:
            - name: main
              image: ${{ parent.spec.image }}
              # An image alone would change in place, while the Pod still says Ready. This has it replaced.
              env: [{name: IMAGE, value: "${{ parent.spec.image }}"}]
              volumeMounts: [{name: data, mountPath: /data}]
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: "data-${{ vars.name }}"}
  status:
    fields:
      replicas: ${{ children.pods | length }}
      readyReplicas: ${{ children.pods | map('kstatus') | selectattr('status', 'eq', 'Current') | list | length }}
      selector: example.com/pod-set=${{ parent.metadata.name }}
