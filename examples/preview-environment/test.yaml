# yaml-language-server: $schema=../../schemas/test.json
apiVersion: evenkeel.dev/v1alpha1
kind: Test
metadata:
  name: life
spec:
  steps:
    - name: a Preview gets a namespace with the application
      apply:
        - {apiVersion: example.com/v1, kind: Preview, metadata: {name: checkout}, spec: {image: nginx, ttl: 2h}}
      expect:
        - &deployment {apiVersion: apps/v1, kind: Deployment, metadata: {name: app, namespace: preview-checkout}}
        - {apiVersion: v1, kind: Service, metadata: {name: app, namespace: preview-checkout}}
        - &alive
          apiVersion: example.com/v1
          kind: Preview
          metadata: {name: checkout, deletionTimestamp: null}
          status:
            url: http://app.preview-checkout.svc
            conditions: [{type: Ready, status: "True"}]
          $assert: self.status.expiresAt == timeadd(self.metadata.creationTimestamp, self.spec.ttl)
    - name: it stays until it expires
      advance: 1h50m
      expect: [*alive, *deployment]
    - name: a longer ttl extends it
      patch:
        - {apiVersion: example.com/v1, kind: Preview, metadata: {name: checkout}, spec: {ttl: 4h}}
      expect:
        - {apiVersion: example.com/v1, kind: Preview, metadata: {name: checkout}, status: {observedGeneration: 2}}
    - name: it outlives the first ttl
      advance: 1h
      expect: [*alive, *deployment]
    - name: then it deletes itself and its namespace
      advance: 2h
      expectAbsent:
        - {apiVersion: example.com/v1, kind: Preview, metadata: {name: checkout}}
        - {apiVersion: v1, kind: Namespace, metadata: {name: preview-checkout}}
