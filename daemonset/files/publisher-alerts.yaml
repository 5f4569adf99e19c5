# Each takes the maximum over the publishers, so that two make one alert.
groups:
  - name: nodeward-publisher
    rules:
      - alert: NodewardPolicyStalled
        expr: max by (policy, reason) (nodeward_policy_stalled) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "NodePolicy {{ $labels.policy }} is stalled by {{ $labels.reason }}. Run kubectl describe nodepolicy {{ $labels.policy }}."
      - alert: NodewardPolicyPending
        # It is silent while the number changes, as in a long spread.
        expr: >-
          max by (policy) (nodeward_policy_nodes{state="pending"} > 0
          and changes(nodeward_policy_nodes{state="pending"}[15m]) == 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes do not follow NodePolicy {{ $labels.policy }}. Run nodeward status {{ $labels.policy }}."
      - alert: NodewardPublisherDown
        expr: absent(nodeward_publisher_healthy == 1)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No publisher keeps the NodePolicies' status current, so a sync that waits for one hangs."
