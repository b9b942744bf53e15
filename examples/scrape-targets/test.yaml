# yaml-language-server: $schema=../../schemas/test.json
apiVersion: evenkeel.dev/v1alpha1
kind: Test
metadata:
  name: one-bad-service
spec:
  steps:
    - name: each annotated Service is listed
      apply:
        - {apiVersion: v1, kind: Service, metadata: {name: orders, labels: {team: shop}, annotations: {example.com/scrape-port: "9090"}}, spec: &spec {ports: [{port: 80}]}}
        - {apiVersion: v1, kind: Service, metadata: {name: search, annotations: {example.com/scrape-port: "9091"}}, spec: *spec}
        - {apiVersion: v1, kind: Service, metadata: {name: mail, annotations: {example.com/scrape-port: "9092"}}, spec: *spec}
        - {apiVersion: v1, kind: Service, metadata: {name: silent}, spec: *spec}
      expect:
        - apiVersion: v1
          kind: ConfigMap
          metadata: {name: scrape-targets}
          data: &orders {default.orders.json: '[{"labels":{"team":"shop"},"targets":["orders.default.svc:9090"]}]'}
      expectDefinition:
        - {ready: true, result: {targets: 3}}
    - name: a bad annotation is reported, keeps its last entry, and holds no other change
      patch:
        - {apiVersion: v1, kind: Service, metadata: {name: orders, annotations: {example.com/scrape-port: http}}}
      delete:
        - {apiVersion: v1, kind: Service, metadata: {name: mail}}
      expect:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: scrape-targets}, data: *orders}
      expectDefinition:
        - {ready: true, result: {targets: 2, conditions: [{type: Skipped, status: "True", reason: ItemFailed}]}}
    - name: without the annotation, its entry goes
      patch:
        - {apiVersion: v1, kind: Service, metadata: {name: orders, annotations: null}}
      expect:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: scrape-targets}, data: {default.orders.json: null}}
      expectDefinition:
        - {ready: true, result: {targets: 1}}
