# One policy reaches every node at once, so each alert counts agents and fires once.
groups:
  - name: nodeward
    rules:
      - alert: NodewardAgentDown
        expr: count(up{job="nodeward"} == 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodeward agents cannot be scraped, and their nodes may follow no change."
      - alert: NodewardSourceUnhealthy
        expr: count by (source) (nodeward_source_healthy == 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} agents cannot read source {{ $labels.source }}, so its keys stay as they are."
      - alert: NodewardProblem
        expr: count by (reason) (nodeward_active_problems > 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes have a {{ $labels.reason }} problem. Run nodeward status."
      - alert: NodewardStartupTaintStuck
        expr: count(nodeward_startup_taint_wait_seconds > 900)
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes have had a start-up taint for over 15 minutes. Run nodeward explain."
      - alert: NodewardLimitReached
        expr: count(nodeward_slots_awaited{bound="limit"} > 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A policy's limit keeps {{ $value }} nodes waiting. Run nodeward status."
      - alert: NodewardRolloutHalted
        # An agent knows only of its own slot. With the publisher, NodewardPolicyStalled names the policy.
        expr: count(nodeward_active_problems{reason="RolloutUnhealthy"} > 0)
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes are unhealthy after a change, and hold up its rollout. Run nodeward status."
      - alert: NodewardWritingOften
        expr: count(increase(nodeward_writes_total[15m]) > 30)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} agents keep writing their Node. Look for a when that flaps, or a rival writer."
