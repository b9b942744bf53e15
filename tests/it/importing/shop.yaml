apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata:
  name: shop
spec:
  takeOverFrom: kro
  brake: {atLeast: 10, maxDeletes: 30%}
  parent:
    apiVersion: example.com/v1
    kind: Shop
    crd:
      fields:
        public: boolean | default=false
        motto: string | default="We sell things"
      columns:
      - name: State
        jsonPath: .status.state
  children:
  - id: door
    when: parent.spec.public
    dependsOn: [database]
    object:
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: ${{ parent.metadata.name }}-door
      data:
        "${{ '$if' }}": ${{ children.database.status.host }}
  - id: database
    readyWhen: self.status.conditions | selectattr('type', 'eq', 'Up') | selectattr('status', 'eq', 'True') | length > 0
    object:
      apiVersion: db.io/v1
      kind: Database
      metadata:
        name: ${{ parent.metadata.name }}
  status:
    fields:
      state: ${{ 'ACTIVE' if reconcile.ready else 'IN_PROGRESS' if reconcile.error is none else 'ERROR' }}
      address: ${{ children.database.status.host }}
    conditions:
    - type: Open
      cases:
      - when: children.database.status.up
        status: "True"
        reason: Seen
      - when: not children.database.status.up
        status: "False"
        reason: Seen
