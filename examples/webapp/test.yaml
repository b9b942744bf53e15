# yaml-language-server: $schema=../../schemas/test.json
apiVersion: evenkeel.dev/v1alpha1
kind: Test
metadata:
  name: life
spec:
  steps:
    - name: a WebApp gets its children and becomes Ready
      apply:
        - {apiVersion: example.com/v1, kind: WebApp, metadata: {name: shop}, spec: {image: nginx, env: {A: b}}}
      expect:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: shop}, data: {A: b}}
        - {apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {ports: [{port: 80, targetPort: 8080}]}}
        - apiVersion: example.com/v1
          kind: WebApp
          metadata: {name: shop}
          status:
            readyReplicas: 1
            conditions: [{type: Ready, status: "True"}]
    - name: someone's scaling is put back
      patch:
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, spec: {replicas: 3}}
      expect:
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, spec: {replicas: 1}}
    - name: autoscaling is switched on
      patch:
        - {apiVersion: example.com/v1, kind: WebApp, metadata: {name: shop}, spec: {autoscale: true}}
      expect:
        - {apiVersion: example.com/v1, kind: WebApp, metadata: {name: shop}, status: {observedGeneration: 2}}
    - name: an autoscaler's scaling stays, also through a new image
      manager: autoscaler
      patch:
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, spec: {replicas: 3}}
        - {apiVersion: example.com/v1, kind: WebApp, metadata: {name: shop}, spec: {image: httpd}}
      expect:
        - apiVersion: apps/v1
          kind: Deployment
          metadata: {name: shop}
          spec: {replicas: 3, template: {spec: {containers: [{image: httpd}]}}}
    - name: the children go with their parent
      delete:
        - {apiVersion: example.com/v1, kind: WebApp, metadata: {name: shop}}
      expectAbsent:
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}}
        - {apiVersion: v1, kind: Service, metadata: {name: shop}}
