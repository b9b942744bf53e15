# yaml-language-server: $schema=../../schemas/reconciler.json
apiVersion: evenkeel.dev/v1alpha1
kind: Reconciler
metadata:
  name: resource-group
spec:
  parent:
    apiVersion: example.com/v1
    kind: ResourceGroup
  # A group may list objects of any namespace. Whoever can write one learns their state.
  allowNamespaces: ["*"]
  preconditions:
    - require: parent.status.observedGeneration == parent.metadata.generation
      reason: WaitingForApplier
      holdStatus: true
  inputs:
    - id: members
      forEach: parent.spec.resources
      group: ${{ item.group }}
      kind: ${{ item.kind }}
      namespace: ${{ item.namespace }}
      name: ${{ item.name }}
  vars:
    enabled: ${{ parent.metadata.annotations['example.com/status'] | default('') != 'disabled' }}
    # These read `ref` and `loop` where they are used.
    entry: >-
      ${{ parent.status.resourceStatuses
        | selectattr('group', 'eq', ref.group) | selectattr('kind', 'eq', ref.kind)
        | selectattr('namespace', 'eq', ref.namespace) | selectattr('name', 'eq', ref.name)
        | first | default(ref) }}
    state: ${{ kstatus(inputs.members[loop.index0]).status }}
    reconcile:
      $if: vars.entry.actuation | default('Succeeded') != 'Succeeded'
      $then: Skipped
      $else: "${{ {'Current': 'Succeeded', 'Failed': 'Failed'}.get(vars.state, 'Pending') }}"
  status:
    # observedGeneration belongs to the applier.
    builtin: []
    fields:
      resourceStatuses:
        - $for: ref in parent.spec.resources
          $do:
            $merge: vars.entry
            status: ${{ vars.state if vars.enabled }}
            reconcile: ${{ vars.reconcile if vars.enabled }}
    conditions:
      - type: Reconciling
        cases:
          - when: reconcile.error.reason == 'Timeout'
            status: false
            reason: ExceedTimeout
            message: the members could not all be read in time
          - status: false
            reason: FinishReconciling
            message: the members' states are up to date
