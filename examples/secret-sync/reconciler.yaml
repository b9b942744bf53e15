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
      spec:
        type: object
        required: [source, namespaceSelector]
        properties:
          source:
            type: object
            required: [namespace, name]
            properties:
              namespace: {type: string}
              name: {type: string}
          namespaceSelector: {type: object, x-kubernetes-preserve-unknown-fields: true}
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
