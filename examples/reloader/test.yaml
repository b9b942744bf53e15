# yaml-language-server: $schema=../../schemas/test.json
apiVersion: evenkeel.dev/v1alpha1
kind: Test
metadata:
  name: life
spec:
  steps:
    - name: installing the operator leaves a Deployment's pod template alone
      restart: true
      apply:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: env}, data: {A: one}}
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: files}, data: {a.conf: one}}
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: unused}, data: {A: one}}
        - apiVersion: apps/v1
          kind: Deployment
          metadata: {name: shop, annotations: {example.com/reload: "true"}}
          spec:
            selector: {matchLabels: {app: shop}}
            template:
              metadata: {labels: {app: shop}}
              spec:
                containers: [{name: app, image: nginx, envFrom: [{configMapRef: {name: env}}]}]
                volumes: [{name: files, configMap: {name: files}}]
        - apiVersion: apps/v1
          kind: Deployment
          metadata: {name: plain}
          spec:
            selector: {matchLabels: {app: plain}}
            template:
              metadata: {labels: {app: plain}}
              spec:
                containers: [{name: app, image: nginx, envFrom: [{configMapRef: {name: env}}]}]
      expect:
        - &untouched
          apiVersion: apps/v1
          kind: Deployment
          metadata:
            name: shop
            annotations:
              deployment.kubernetes.io/revision: "1"
          spec: {template: {metadata: {annotations: null}}}
          $assert: self.metadata.annotations['example.com/first-config'] is defined
    - name: neither an unused ConfigMap nor a new label rolls it
      patch:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: unused}, data: {A: two}}
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: env, labels: {team: shop}}}
      expect: [*untouched]
    - name: a changed environment rolls the annotated Deployment only
      patch:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: env}, data: {A: two}}
      expect:
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop, annotations: {deployment.kubernetes.io/revision: "2"}}}
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: plain, generation: 1}}
    - name: going back to the first contents rolls it too
      patch:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: env}, data: {A: one}}
      expect:
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop, annotations: {deployment.kubernetes.io/revision: "3"}}}
    - name: a changed volume rolls it
      patch:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: files}, data: {a.conf: two}}
      expect:
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop, annotations: {deployment.kubernetes.io/revision: "4"}}}
    - name: opting out does not roll it
      patch:
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop, annotations: {example.com/reload: null}}}
      expect:
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop, annotations: {deployment.kubernetes.io/revision: "4"}}}
    - name: nor does a change after that
      patch:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: env}, data: {A: three}}
      expect:
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: shop, annotations: {deployment.kubernetes.io/revision: "4"}}}
