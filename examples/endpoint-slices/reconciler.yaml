# yaml-language-server: $schema=../../schemas/reconciler.json
apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata:
  name: endpoint-slices
spec:
  parent:
    apiVersion: v1
    kind: Namespace
    selector:
      matchLabels:
        example.com/slices: enabled
  inputs:
    - id: endpoints
      apiVersion: example.com/v1
      kind: Endpoint
      selector: {}
  children:
    - id: slices
      # Grouped by a hash of the name, so that one new endpoint shifts no other.
      forEach: inputs.endpoints | partition(100, 'metadata.name')
      object:
        apiVersion: example.com/v1
        kind: Slice
        metadata:
          name: ${{ parent.metadata.name }}-${{ item.key }}
        spec:
          namespace: ${{ parent.metadata.name }}
          endpoints:
            - $for: endpoint in item.value
              $do:
                name: ${{ endpoint.metadata.name }}
                address: ${{ endpoint.spec.address }}
