# yaml-language-server: $schema=../../schemas/test.json
apiVersion: evenkeel.dev/v1alpha1
kind: Test
metadata:
  name: life
spec:
  steps:
    - name: a StatefulSet without the annotation gets nothing
      apply:
        - apiVersion: apps/v1
          kind: StatefulSet
          metadata: {name: cache}
          spec:
            replicas: 2
            selector: {matchLabels: {app: cache}}
            template:
              metadata: {labels: {app: cache}}
              spec: {containers: [{name: redis, image: redis}]}
      expectAbsent:
        - {apiVersion: v1, kind: Service, metadata: {name: cache-0}}
    - name: with it, each replica gets a Service
      patch:
        - &annotated {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: cache, annotations: {example.com/service-per-pod: "6379"}}}
      expect:
        - apiVersion: v1
          kind: Service
          metadata: {name: cache-0}
          spec: {selector: {statefulset.kubernetes.io/pod-name: cache-0}, ports: [{port: 6379}]}
        - apiVersion: v1
          kind: Service
          metadata: {name: cache-1}
          spec: {selector: {statefulset.kubernetes.io/pod-name: cache-1}, ports: [{port: 6379}]}
      expectAbsent:
        - {apiVersion: v1, kind: Service, metadata: {name: cache-2}}
    - name: scaling up adds one
      patch:
        - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: cache}, spec: {replicas: 3}}
      expect:
        - {apiVersion: v1, kind: Service, metadata: {name: cache-2}}
    - name: scaling down removes the last ones
      patch:
        - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: cache}, spec: {replicas: 1}}
      expect:
        - {apiVersion: v1, kind: Service, metadata: {name: cache-0}}
      expectAbsent:
        - {apiVersion: v1, kind: Service, metadata: {name: cache-1}}
        - {apiVersion: v1, kind: Service, metadata: {name: cache-2}}
    - name: removing the annotation removes the rest
      patch:
        - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: cache, annotations: {example.com/service-per-pod: null}}}
      expectAbsent:
        - {apiVersion: v1, kind: Service, metadata: {name: cache-0}}
    - name: the Services follow the first ordinal
      patch:
        - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: cache}, spec: {ordinals: {start: 5}}}
        - *annotated
      expect:
        - {apiVersion: v1, kind: Service, metadata: {name: cache-5}}
      expectAbsent:
        - {apiVersion: v1, kind: Service, metadata: {name: cache-0}}
    - name: they go with the StatefulSet
      delete:
        - {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: cache}}
      expectAbsent:
        - {apiVersion: v1, kind: Service, metadata: {name: cache-5}}
