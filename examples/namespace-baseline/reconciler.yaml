# yaml-language-server: $schema=../../schemas/reconciler.json
apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata:
  name: namespace-baseline
spec:
  parent:
    apiVersion: v1
    kind: Namespace
    selector:
      matchLabels: {example.com/baseline: "true"}
  inputs:
    - id: pullSecret
      apiVersion: v1
      kind: Secret
      namespace: platform
      name: registry
  children:
    - id: deny
      object:
        apiVersion: networking.k8s.io/v1
        kind: NetworkPolicy
        metadata:
          name: default-deny
        spec:
          podSelector: {}
          policyTypes: [Ingress, Egress]
          # Only rendered fields are corrected, so the empty lists are spelled out.
          ingress: []
          egress: []
    - id: quota
      object:
        apiVersion: v1
        kind: ResourceQuota
        metadata:
          name: baseline
        spec:
          hard:
            pods: 50
            requests.cpu: 10
            requests.memory: 20Gi
    # Only this child reads the input, so only this child waits for it.
    - id: pullSecret
      object:
        apiVersion: v1
        kind: Secret
        metadata:
          name: pull-secret
        type: kubernetes.io/dockerconfigjson
        data: ${{ inputs.pullSecret.data }}
