# yaml-language-server: $schema=../../schemas/reconciler.json
apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata:
  name: platform-api
spec:
  libraries: [platform]
  parent:
    apiVersion: platform.example.com/v1
    kind: Api
    crd:
      fields:
        image: string | required=true
        workers: integer | default=0 minimum=0
  brake:
    maxDeletes: 3
  children:
    - id: web
      $use: platform.workload
      $with:
        name: ${{ parent.metadata.name }}
        image: ${{ parent.spec.image }}
        port: 8080
    - id: worker
      $use: platform.workload
      when: parent.spec.workers > 0
      dependsOn: [web]
      $with:
        name: ${{ parent.metadata.name }}-worker
        image: ${{ parent.spec.image }}
        replicas: ${{ parent.spec.workers }}
  status:
    fields:
      workers: ${{ children.worker_deployment.status.readyReplicas | default(0) }}
