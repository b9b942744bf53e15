# yaml-language-server: $schema=../../schemas/test.json
apiVersion: evenkeel.dev/v1alpha1
kind: Test
metadata:
  name: life
spec:
  steps:
    - name: a missing secret holds back only the copy
      apply:
        - {apiVersion: v1, kind: Namespace, metadata: {name: platform}}
        - {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {example.com/baseline: "true"}}}
      expect:
        - &deny
          apiVersion: networking.k8s.io/v1
          kind: NetworkPolicy
          metadata: {name: default-deny, namespace: shop}
          spec: {podSelector: {}, policyTypes: [Ingress, Egress], ingress: null, egress: null}
        - &quota
          apiVersion: v1
          kind: ResourceQuota
          metadata: {name: baseline, namespace: shop}
          spec: {hard: {pods: "50", requests.cpu: "10", requests.memory: 20Gi}}
      expectAbsent:
        - {apiVersion: v1, kind: Secret, metadata: {name: pull-secret, namespace: shop}}
    - name: the copy follows once the secret exists, and an unlabelled namespace gets nothing
      apply:
        - apiVersion: v1
          kind: Secret
          metadata: {name: registry, namespace: platform}
          type: kubernetes.io/dockerconfigjson
          stringData: {.dockerconfigjson: '{"auths":{}}'}
      expect:
        - &copy
          apiVersion: v1
          kind: Secret
          metadata: {name: pull-secret, namespace: shop}
          type: kubernetes.io/dockerconfigjson
          stringData: {.dockerconfigjson: '{"auths":{}}'}
      expectAbsent:
        - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: default-deny, namespace: platform}}
        - {apiVersion: v1, kind: ResourceQuota, metadata: {name: baseline, namespace: platform}}
        - {apiVersion: v1, kind: Secret, metadata: {name: pull-secret, namespace: platform}}
    - name: losing the secret does not remove the copy
      delete:
        - {apiVersion: v1, kind: Secret, metadata: {name: registry, namespace: platform}}
      expect: [*copy]
    - name: a deleted policy and a raised quota are put back
      patch:
        - {apiVersion: v1, kind: ResourceQuota, metadata: {name: baseline, namespace: shop}, spec: {hard: {pods: "500"}}}
      delete:
        - {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: default-deny, namespace: shop}}
      expect: [*deny, *quota]
    - name: an allow-all rule that is added to the policy is taken out
      patch:
        - apiVersion: networking.k8s.io/v1
          kind: NetworkPolicy
          metadata: {name: default-deny, namespace: shop}
          spec: {ingress: [{}]}
      expect: [*deny]
