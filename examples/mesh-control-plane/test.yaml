# yaml-language-server: $schema=../../schemas/test.json
apiVersion: evenkeel.dev/v1alpha1
kind: Test
metadata:
  name: leaves-the-policy-alone
spec:
  steps:
    - name: the webhook starts out lenient
      apply:
        - {apiVersion: example.com/v1, kind: Mesh, metadata: {name: main}}
      expect:
        - &webhook
          apiVersion: admissionregistration.k8s.io/v1
          kind: ValidatingWebhookConfiguration
          metadata: {name: default.main}
          webhooks: [{failurePolicy: Ignore}]
    - name: the control plane's value survives our own change
      manager: control-plane
      apply:
        - <<: *webhook
          webhooks: [{name: validation.example.com, failurePolicy: Fail}]
      patch:
        - {apiVersion: example.com/v1, kind: Mesh, metadata: {name: main}, spec: {timeoutSeconds: 5}}
      expect:
        - <<: *webhook
          webhooks: [{failurePolicy: Fail, timeoutSeconds: 5}]
    - name: the cluster-scoped child goes with its parent
      delete:
        - {apiVersion: example.com/v1, kind: Mesh, metadata: {name: main}}
      expectAbsent:
        - *webhook
        - {apiVersion: example.com/v1, kind: Mesh, metadata: {name: main}}
