# yaml-language-server: $schema=.schemas/reconciler.json
apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata:
  name: greeting
spec:
  # The objects to reconcile. With `crd`, the engine also makes their CustomResourceDefinition.
  parent:
    apiVersion: example.com/v1
    kind: Greeting
    crd:
      fields:
        name: string | required=true
        salutation: string | default=Hello
  # The objects that each parent owns.
  children:
    - id: config
      object:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: ${{ parent.metadata.name }}
        data:
          message: ${{ parent.spec.salutation }}, ${{ parent.spec.name }}!
  # Ready and Reconciled conditions come by themselves.
  status:
    fields:
      configMap: ${{ children.config.metadata.name }}
  # An edit of this file reaches a quarter of the parents at once, and the rest when those have stayed Ready.
  rollout:
    steps:
      - percent: 25
    soak: 5s # Give it minutes in production.
  # More deletes than this wait for `evenkeel approve`.
  brake:
    maxDeletes: 30%
    atLeast: 10
