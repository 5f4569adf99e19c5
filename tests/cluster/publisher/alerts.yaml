# For `promtool test rules`. Each alert has a series that makes it fire, and one that comes close.
rule_files: [rules.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'nodeward_policy_stalled{policy="bad", reason="KeyTaken", pod="a"}', values: 1x60}
      - {series: 'nodeward_policy_stalled{policy="bad", reason="KeyTaken", pod="b"}', values: 1x60}
      - {series: 'nodeward_policy_stalled{policy="brief", reason="Fight", pod="a"}', values: _x33 1x3 stale}
      - {series: 'nodeward_policy_nodes{policy="stuck", state="pending"}', values: 2x60}
      - {series: 'nodeward_policy_nodes{policy="slow", state="pending"}', values: 100-1x60}
      - {series: 'nodeward_policy_nodes{policy="done", state="pending"}', values: 0x60}
      - {series: 'nodeward_publisher_healthy{pod="a"}', values: 1x40 0x20}
      - {series: 'nodeward_publisher_healthy{pod="b"}', values: 0x60}
    promql_expr_test:
      - expr: count by (alertname, policy) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="NodewardPolicyStalled", policy="bad"}', value: 1}
          - {labels: '{alertname="NodewardPolicyPending", policy="stuck"}', value: 1}
      - expr: count(ALERTS{alertstate="firing", alertname="NodewardPublisherDown"})
        eval_time: 58m
        exp_samples: [{labels: '{}', value: 1}]
