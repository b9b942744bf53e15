groups:
  - name: evenkeel
    rules:
      - alert: EvenkeelNoLeader
        expr: max by (namespace, job) (evenkeel_leader) == 0 or absent(evenkeel_leader)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No evenkeel process leads, so nothing is reconciled.
      - alert: EvenkeelDefinitionNotRunning
        expr: min by (namespace, job, definition) (evenkeel_definition_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The definition {{ $labels.definition }} lacks a CRD or a right.
      - alert: EvenkeelInvalidDefinition
        expr: max by (namespace, job) (evenkeel_source_errors) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A definition is invalid. Its last good version runs only until the engine restarts.
      - alert: EvenkeelParentsFailing
        expr: sum by (namespace, job, definition) (evenkeel_parents{state=~"stalled|error"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} parents of {{ $labels.definition }} are stalled or failing."
      - alert: EvenkeelRolloutStopped
        expr: max by (namespace, job, definition, phase) (evenkeel_rollout{phase=~"Refused|Halted|RolledBack"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            The rollout of {{ $labels.definition }} is {{ $labels.phase }}, so its parents do not run its spec.
            `evenkeel status {{ $labels.definition }}` says why.
      - alert: EvenkeelBrakeTripped
        expr: max by (namespace, job, definition) (evenkeel_brake_tripped) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            The brake of {{ $labels.definition }} holds deletes back until someone approves them or undoes their cause.
            `evenkeel status {{ $labels.definition }}` shows them.
      - alert: EvenkeelContested
        expr: sum by (namespace, job, definition) (max_over_time(evenkeel_contested_children[2m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Another writer keeps changing a child of {{ $labels.definition }}, or its parents are in a loop.
      - alert: EvenkeelWatchFailing
        expr: max by (namespace, job) (evenkeel_watches{state="failing"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A watch fails, so the parents that read it are held back.
      - alert: EvenkeelQueueBacklog
        expr: max by (namespace, job) (evenkeel_queue_depth) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The engine is not keeping up.
      - alert: EvenkeelPanics
        expr: sum by (namespace, job) (increase(evenkeel_task_restarts_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A task panicked and was begun again. The log names the place; please report it.
