# yaml-language-server: $schema=../../schemas/test.json
apiVersion: evenkeel.dev/v1alpha1
kind: Test
metadata:
  name: retires-and-returns
spec:
  steps:
    - name: both workloads run
      apply:
        - {apiVersion: example.com/v1, kind: Feature, metadata: {name: login}}
        - apiVersion: example.com/v1
          kind: Workload
          metadata: {name: stays, labels: {example.com/when-retired: stay-available}}
          spec: {image: nginx, feature: login}
        - apiVersion: example.com/v1
          kind: Workload
          metadata: {name: goes, labels: {example.com/when-retired: remove-conditions}}
          spec: {image: nginx, feature: login}
      expect: &running
        - apiVersion: example.com/v1
          kind: Workload
          metadata: {name: stays}
          status: &available
            conditions: [{type: ApiDeploymentAvailable, status: "True", reason: AsExpected}]
        - {apiVersion: example.com/v1, kind: Workload, metadata: {name: goes}, status: *available}
    - name: retirement is no failure
      patch:
        - {apiVersion: example.com/v1, kind: Feature, metadata: {name: login}, spec: {retired: true}}
      expectAbsent:
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: stays}}
        - {apiVersion: apps/v1, kind: Deployment, metadata: {name: goes}}
      expect:
        - apiVersion: example.com/v1
          kind: Workload
          metadata: {name: stays}
          status:
            conditions:
              - {type: ApiDeploymentAvailable, status: "True", reason: Retired}
              - {type: ApiDeploymentDegraded, status: "False"}
              - {type: ApiWorkloadDegraded, status: "False"}
        - apiVersion: example.com/v1
          kind: Workload
          metadata: {name: goes}
          status:
            conditions:
              - {type: Ready, status: "True"}
              - {type: ApiDeploymentAvailable, status: null}
              - {type: ApiDeploymentDegraded, status: null}
              - {type: ApiDeploymentProgressing, status: null}
              - {type: ApiWorkloadDegraded, status: null}
    - name: they return
      patch:
        - {apiVersion: example.com/v1, kind: Feature, metadata: {name: login}, spec: {retired: false}}
      expect: *running
