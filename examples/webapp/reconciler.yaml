# yaml-language-server: $schema=../../schemas/reconciler.json
apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata:
  name: webapp
spec:
  parent:
    apiVersion: example.com/v1
    kind: WebApp
    crd:
      fields:
        image: string | required=true
        replicas: integer | default=1
        port: integer | default=8080
        env: map[string]string | default={}
        autoscale: boolean | default=false
        retired: boolean | default=false
      columns:
        - {name: Replicas, type: integer, jsonPath: .status.readyReplicas}
  vars:
    labels:
      app.kubernetes.io/name: ${{ parent.metadata.name }}
  children:
    - id: config
      object:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: ${{ parent.metadata.name }}
        data: ${{ parent.spec.env }}
    - id: deployment
      deleteWhen: parent.spec.retired
      ignore:
        - path: $.spec.replicas
          when: parent.spec.autoscale
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: ${{ parent.metadata.name }}
        spec:
          replicas: ${{ parent.spec.replicas }}
          selector:
            matchLabels: ${{ vars.labels }}
          template:
            metadata:
              labels: ${{ vars.labels }}
              annotations:
                # Rolls the pods when their environment changes.
                example.com/env: ${{ parent.spec.env | sha256 }}
            spec:
              containers:
                - name: app
                  image: ${{ parent.spec.image }}
                  ports:
                    - containerPort: ${{ parent.spec.port }}
                  envFrom:
                    - configMapRef:
                        name: ${{ parent.metadata.name }}
    - id: service
      object:
        apiVersion: v1
        kind: Service
        metadata:
          name: ${{ parent.metadata.name }}
        spec:
          selector: ${{ vars.labels }}
          ports:
            - port: 80
              targetPort: ${{ parent.spec.port }}
  status:
    fields:
      readyReplicas: ${{ children.deployment.status.readyReplicas | default(0) }}
      url: http://${{ parent.metadata.name }}.${{ parent.metadata.namespace }}.svc
