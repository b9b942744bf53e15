apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata: {name: released}
spec:
  parent: {apiVersion: tests.io/v1, kind: Thing, namespaces: [released], selector: {matchLabels: {for: plain}}}
  children:
    - id: full
      forEach: parent.spec.names
      object: {apiVersion: v1, kind: ConfigMap, metadata: {name: '${{ item }}'}, data: {a: b}}
    - id: far
      ignore: [{path: $.metadata.labels.tier, when: parent.spec.all}]
      object:
        apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRole
        metadata: {name: released, labels: {tier: gold}}
    - id: password
      ownership: CreateOnly
      object: {apiVersion: v1, kind: Secret, metadata: {name: password}, stringData: {a: '${{ random_string(8) }}'}}
    - id: seed
      ownership: Once
      object: {apiVersion: v1, kind: ConfigMap, metadata: {name: seed}}
    - id: ran
      ownership: Once
      object: {apiVersion: v1, kind: ConfigMap, metadata: {name: ran}}
    - id: kept
      onDelete: Orphan
      when: parent.spec.all
      object: {apiVersion: v1, kind: Secret, metadata: {name: kept}, stringData: {a: b}}
    - id: adopted
      adopt: true
      when: parent.spec.all
      object: {apiVersion: v1, kind: ConfigMap, metadata: {name: adopted}, data: {a: b}}
    - id: note
      ownership: Patch
      object: {apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}, data: {ours: set}}
    - id: label
      ownership: Patch
      when: parent.spec.all
      object: {apiVersion: tests.io/v1, kind: Thing, metadata: {name: plain, labels: {ours: set}}}
    - {id: dropped, object: {apiVersion: v1, kind: ServiceAccount, metadata: {name: dropped}}}
  status: {}
---
apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata: {name: released-hooks}
spec:
  parent: {apiVersion: tests.io/v1, kind: Thing, namespaces: [released], selector: {matchLabels: {for: hooks}}}
  children:
    - id: data
      object: {apiVersion: v1, kind: ConfigMap, metadata: {name: data}, data: {a: b}}
  beforeDelete:
    - id: backup
      readyWhen: self.status.done
      object: {apiVersion: tests.io/v1, kind: Gadget, metadata: {name: backup}}
  status: {}
