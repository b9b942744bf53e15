# yaml-language-server: $schema=../../schemas/test.json
apiVersion: evenkeel.dev/v1alpha1
kind: Test
metadata:
  name: one-library
spec:
  steps:
    - name: three operators make their children from one library
      apply:
        - {apiVersion: platform.example.com/v1, kind: Site, metadata: {name: canary, labels: {stage: canary}}, spec: {}}
        - {apiVersion: platform.example.com/v1, kind: Site, metadata: {name: docs}, spec: {tier: premium}}
        - {apiVersion: platform.example.com/v1, kind: Api, metadata: {name: orders}, spec: {image: orders, workers: 2}}
        - {apiVersion: platform.example.com/v1, kind: Report, metadata: {name: sales}, spec: {image: sales}}
      expect:
        - apiVersion: v1
          kind: ConfigMap
          metadata: {name: docs, labels: {example.com/tier: premium, example.com/role: content}}
          $assert: "'{{ parent.metadata.name }} stays' in self.data['index.html']"
        - {apiVersion: batch/v1, kind: CronJob, metadata: {name: sales, labels: {example.com/tier: basic}}}
        - {apiVersion: v1, kind: Service, metadata: {name: orders}}
        - {apiVersion: platform.example.com/v1, kind: Api, metadata: {name: orders}, status: {workers: 2}}
        - {apiVersion: platform.example.com/v1, kind: Site, metadata: {name: canary}, status: &ready {conditions: [{type: Ready, status: "True"}]}}
        - {apiVersion: platform.example.com/v1, kind: Site, metadata: {name: docs}, status: *ready}
      expectAbsent:
        - {apiVersion: v1, kind: Service, metadata: {name: orders-worker}}
    - name: one call of a group is switched off, and the other stays
      patch:
        - {apiVersion: platform.example.com/v1, kind: Api, metadata: {name: orders}, spec: {workers: 0}}
      expect:
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: orders, generation: 1}}
      expectAbsent:
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: orders-worker}}
        - {apiVersion: v1, kind: ServiceAccount, metadata: {name: orders-worker}}
    - name: an edit of the library reaches each definition in that definition's own way
      edit:
        - library: platform
          patch: {templates: {hardened: {template: {runAsUser: 1000}}}}
      expect:
        - apiVersion: apps/v1
          kind: Deployment
          metadata: {name: orders}
          spec: &edited {template: {spec: {containers: [{securityContext: {runAsUser: 1000}}]}}}
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: canary}, spec: *edited}
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: docs, generation: 1}}
      expectDefinition:
        - {definition: platform-site, moved: 1}
    - name: the other Sites follow once the canary has soaked and someone approves
      advance: 6m
      approve: true
      expect:
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: docs}, spec: *edited}
