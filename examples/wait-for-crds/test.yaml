# yaml-language-server: $schema=../../schemas/test.json
apiVersion: evenkeel.dev/v1alpha1
kind: Test
metadata:
  name: optional-kind
spec:
  steps:
    - name: a Backend is Ready without the optional kind
      apply:
        - {apiVersion: example.com/v1, kind: Backend, metadata: {name: shop}, spec: {host: shop.example.org}}
      expect:
        - {apiVersion: example.com/v1, kind: Route, metadata: {name: shop}}
        - apiVersion: example.com/v1
          kind: Backend
          metadata: {name: shop}
          status:
            conditions: [{type: Ready, status: "True"}]
    - name: the optional child appears with its CRD
      apply:
        - apiVersion: apiextensions.k8s.io/v1
          kind: CustomResourceDefinition
          metadata: {name: monitors.example.com}
          spec:
            group: example.com
            scope: Namespaced
            names: {kind: Monitor, plural: monitors}
            versions:
              - name: v1
                served: true
                storage: true
                schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
      expect:
        - {apiVersion: example.com/v1, kind: Monitor, metadata: {name: shop}, spec: {target: shop.example.org}}
