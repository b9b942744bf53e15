# yaml-language-server: $schema=../../schemas/reconciler.json
apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata:
  name: mesh-control-plane
spec:
  parent:
    apiVersion: example.com/v1
    kind: Mesh
    crd:
      fields:
        version: string | default=1.24
        timeoutSeconds: integer | default=10
  children:
    - id: controlPlane
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: ${{ parent.metadata.name }}
        spec:
          selector:
            matchLabels:
              mesh: ${{ parent.metadata.name }}
          template:
            metadata:
              labels:
                mesh: ${{ parent.metadata.name }}
            spec:
              containers:
                - name: control-plane
                  image: mesh:${{ parent.spec.version }}
    - id: webhook
      # The control plane sets this to Fail once it can answer.
      ignore: ["$.webhooks[*].failurePolicy"]
      object:
        apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingWebhookConfiguration
        metadata:
          name: ${{ parent.metadata.namespace }}.${{ parent.metadata.name }}
        webhooks:
          - name: validation.example.com
            failurePolicy: Ignore
            timeoutSeconds: ${{ parent.spec.timeoutSeconds }}
            sideEffects: None
            admissionReviewVersions: [v1]
            clientConfig:
              service:
                namespace: ${{ parent.metadata.namespace }}
                name: ${{ parent.metadata.name }}
            rules:
              - apiGroups: [traffic.example.com]
                apiVersions: ["*"]
                resources: ["*"]
                operations: [CREATE, UPDATE]
