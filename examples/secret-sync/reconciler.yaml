# yaml-language-server: $schema=../../schemas/reconciler.json
apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata:
  name: secret-sync
spec:
  parent:
    apiVersion: example.com/v1
    kind: SecretMirror
    crd:
      # Cluster-scoped, because whoever may create one can read any Secret through it.
      scope: Cluster
      fields:
        source:
          $markers: required=true
          namespace: string | required=true
          name: string | required=true
        namespaceSelector: k8s.LabelSelector | required=true
      columns:
        - {name: Copies, type: integer, jsonPath: .status.copies}
  allowNamespaces: ["*"]
  inputs:
    - id: source
      apiVersion: v1
      kind: Secret
      namespace: ${{ parent.spec.source.namespace }}
      name: ${{ parent.spec.source.name }}
    - id: namespaces
      apiVersion: v1
      kind: Namespace
      selector: ${{ parent.spec.namespaceSelector }}
  children:
    - id: copies
      forEach: inputs.namespaces
      when: item.metadata.name != parent.spec.source.namespace and item.metadata.deletionTimestamp is not defined
      # A Secret's type cannot be changed in place.
      onImmutable: Recreate
      object:
        apiVersion: v1
        kind: Secret
        metadata:
          name: ${{ parent.spec.source.name }}
          namespace: ${{ item.metadata.name }}
        type: ${{ inputs.source.type }}
        data: ${{ inputs.source.data | default({}) }}
  status:
    fields:
      copies: ${{ children.copies | length }}
