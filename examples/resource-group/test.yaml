# yaml-language-server: $schema=../../schemas/test.json
apiVersion: evenkeel.dev/v1alpha1
kind: Test
metadata:
  name: follows-its-members
spec:
  steps:
    - name: the engine may read the members' kind, for `--rbac`
      apply:
        - apiVersion: rbac.authorization.k8s.io/v1
          kind: ClusterRole
          metadata: {name: members}
          rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}]
        - apiVersion: rbac.authorization.k8s.io/v1
          kind: ClusterRoleBinding
          metadata: {name: members}
          roleRef: {kind: ClusterRole, name: members}
          subjects: [{kind: ServiceAccount, namespace: default, name: evenkeel}]
    - name: nothing is written until the applier has caught up
      apply:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}
        - apiVersion: example.com/v1
          kind: ResourceGroup
          metadata: {name: shop}
          spec: {resources: [{kind: ConfigMap, name: settings}, {group: example.com, kind: Unknown, name: x}]}
      expect:
        - {apiVersion: example.com/v1, kind: ResourceGroup, metadata: {name: shop}, status: null}
    - name: the applier's part of each entry stays
      manager: applier
      patchStatus:
        - apiVersion: example.com/v1
          kind: ResourceGroup
          metadata: {name: shop}
          status: {observedGeneration: 1, resourceStatuses: [{kind: ConfigMap, name: settings, actuation: Succeeded}]}
      expect:
        - apiVersion: example.com/v1
          kind: ResourceGroup
          metadata: {name: shop}
          status:
            resourceStatuses:
              - {name: settings, actuation: Succeeded, status: Current, reconcile: Succeeded}
              - {name: x, status: NotFound, reconcile: Pending}
            conditions: [{type: Reconciling, status: "False", reason: FinishReconciling}]
    - name: a deleted member shows
      delete:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}
      expect:
        - apiVersion: example.com/v1
          kind: ResourceGroup
          metadata: {name: shop}
          status: {resourceStatuses: [{status: NotFound}, {status: NotFound}]}
    - name: the annotation switches our part off
      patch:
        - {apiVersion: example.com/v1, kind: ResourceGroup, metadata: {name: shop, annotations: {example.com/status: disabled}}}
      expect:
        - apiVersion: example.com/v1
          kind: ResourceGroup
          metadata: {name: shop}
          status: {resourceStatuses: [{actuation: Succeeded, status: null}, {status: null}]}
