# yaml-language-server: $schema=../../schemas/test.json
apiVersion: evenkeel.dev/v1alpha1
kind: Test
metadata:
  name: life
spec:
  steps:
    - name: the Secret is copied into matching namespaces only
      apply:
        - {apiVersion: v1, kind: Namespace, metadata: {name: platform, labels: {tier: web}}}
        - {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: web}}}
        - {apiVersion: v1, kind: Namespace, metadata: {name: blog}}
        - {apiVersion: v1, kind: Secret, metadata: {name: api, namespace: platform}, stringData: {token: one}}
        - apiVersion: example.com/v1
          kind: SecretMirror
          metadata: {name: api}
          spec:
            source: {namespace: platform, name: api}
            namespaceSelector: {matchLabels: {tier: web}}
      expect:
        - {apiVersion: v1, kind: Secret, metadata: {name: api, namespace: shop}, stringData: {token: one}}
        - apiVersion: example.com/v1
          kind: SecretMirror
          metadata: {name: api}
          status: {copies: 1, conditions: [{type: Ready, status: "True"}]}
      expectAbsent:
        - {apiVersion: v1, kind: Secret, metadata: {name: api, namespace: blog}}
    - name: a removed key leaves the copy
      patch:
        - {apiVersion: v1, kind: Secret, metadata: {name: api, namespace: platform}, data: {token: null}}
      expect:
        - {apiVersion: v1, kind: Secret, metadata: {name: api, namespace: shop}, data: {token: null}}
    - name: a rotation reaches the copy
      patch:
        - {apiVersion: v1, kind: Secret, metadata: {name: api, namespace: platform}, stringData: {token: two}}
      expect:
        - {apiVersion: v1, kind: Secret, metadata: {name: api, namespace: shop}, stringData: {token: two}}
    - name: the copies follow the labels
      patch:
        - {apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {tier: null}}}
        - {apiVersion: v1, kind: Namespace, metadata: {name: blog, labels: {tier: web}}}
      expect:
        - {apiVersion: v1, kind: Secret, metadata: {name: api, namespace: blog}, stringData: {token: two}}
      expectAbsent:
        - {apiVersion: v1, kind: Secret, metadata: {name: api, namespace: shop}}
    - name: the copy outlives a missing source
      delete:
        - {apiVersion: v1, kind: Secret, metadata: {name: api, namespace: platform}}
      expect:
        - {apiVersion: v1, kind: Secret, metadata: {name: api, namespace: blog}, stringData: {token: two}}
        - apiVersion: example.com/v1
          kind: SecretMirror
          metadata: {name: api}
          status: {conditions: [{type: Reconciled, status: "False", reason: Waiting}]}
    - name: a source of another type replaces the copy
      apply:
        - &source
          apiVersion: v1
          kind: Secret
          metadata: {name: api, namespace: platform}
          type: kubernetes.io/basic-auth
          stringData: {password: three}
      expect:
        - {apiVersion: v1, kind: Secret, metadata: {name: api, namespace: blog}, type: kubernetes.io/basic-auth, stringData: {password: three}}
    - name: the copies go with the mirror, and the source stays
      delete:
        - {apiVersion: example.com/v1, kind: SecretMirror, metadata: {name: api}}
      expect: [*source]
      expectAbsent:
        - {apiVersion: v1, kind: Secret, metadata: {name: api, namespace: blog}}
