# yaml-language-server: $schema=../../schemas/reconciler.json
apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata:
  name: stay-available
spec:
  parent:
    apiVersion: example.com/v1
    kind: Workload
    selector:
      matchLabels:
        example.com/when-retired: stay-available
  inputs:
    - id: feature
      apiVersion: example.com/v1
      kind: Feature
      name: ${{ parent.spec.feature }}
  preconditions:
    - require: inputs.feature is defined
      reason: FeatureMissing
      message: the Feature ${{ parent.spec.feature }} does not exist
  vars:
    retired: ${{ inputs.feature.spec.retired }}
    state: ${{ kstatus(children.deployment | default(none)) }}
  children:
    - id: deployment
      deleteWhen: vars.retired
      object:
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: ${{ parent.metadata.name }}
        spec:
          selector:
            matchLabels:
              app: ${{ parent.metadata.name }}
          template:
            metadata:
              labels:
                app: ${{ parent.metadata.name }}
            spec:
              containers:
                - name: api
                  image: ${{ parent.spec.image }}
  status:
    conditions:
      - type: ApiDeploymentAvailable
        cases:
          - {when: vars.retired, status: true, reason: Retired}
          - {when: children.deployment.status.availableReplicas > 0, status: true, reason: AsExpected}
          - {status: false, reason: NoPod}
      - type: ApiDeploymentDegraded
        cases:
          - {when: vars.retired, status: false, reason: Retired}
          - when: vars.state.status == 'Failed'
            status: true
            reason: RolloutFailed
            message: ${{ vars.state.message }}
          - {status: false, reason: AsExpected}
      - type: ApiDeploymentProgressing
        cases:
          - {when: vars.retired, status: false, reason: Retired}
          - {when: vars.state.status == 'InProgress', status: true, reason: RollingOut}
          - {status: false, reason: AsExpected}
      - type: ApiWorkloadDegraded
        cases:
          - when: reconcile.error is not none
            status: true
            reason: ${{ reconcile.error.reason }}
            message: ${{ reconcile.error.message }}
          - {status: false, reason: AsExpected}
