# For `promtool test rules`. Each alert has an agent that makes it fire, and one that comes close.
rule_files: [rules.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="nodeward", node="a"}', values: 0x40}
      - {series: 'up{job="nodeward", node="b"}', values: 0x5 1x35}
      - {series: 'up{job="other", node="a"}', values: 0x40}
      - {series: 'nodeward_source_healthy{source="policy", node="a"}', values: 0x40}
      - {series: 'nodeward_source_healthy{source="policy", node="b"}', values: 0x40}
      - {series: 'nodeward_source_healthy{source="node", node="b"}', values: 1x30 0x10}
      - {series: 'nodeward_active_problems{reason="Fight", node="a"}', values: 3x40}
      - {series: 'nodeward_active_problems{reason="Conflict", node="a"}', values: _x30 1x10}
      - {series: 'nodeward_startup_taint_wait_seconds{node="a"}', values: 0+60x40}
      - {series: 'nodeward_startup_taint_wait_seconds{node="b"}', values: 0x25 0+60x15}
      - {series: 'nodeward_slots_awaited{bound="limit", node="a"}', values: 1x40}
      - {series: 'nodeward_slots_awaited{bound="limit", node="b"}', values: 0x40}
      - {series: 'nodeward_slots_awaited{bound="rollout", node="b"}', values: 1x40}
      - {series: 'nodeward_active_problems{reason="RolloutUnhealthy", node="b"}', values: _x30 1x10}
      - {series: 'nodeward_writes_total{node="a"}', values: 0+4x40}
      - {series: 'nodeward_writes_total{node="b"}', values: 0+1x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 9m, exp_samples: []}
      - expr: count by (alertname, source, reason) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="NodewardAgentDown"}', value: 1}
          - {labels: '{alertname="NodewardSourceUnhealthy", source="policy"}', value: 1}
          - {labels: '{alertname="NodewardProblem", reason="Fight"}', value: 1}
          - {labels: '{alertname="NodewardStartupTaintStuck"}', value: 1}
          - {labels: '{alertname="NodewardLimitReached"}', value: 1}
          - {labels: '{alertname="NodewardRolloutHalted"}', value: 1}
          - {labels: '{alertname="NodewardWritingOften"}', value: 1}
    alert_rule_test:
      - alertname: NodewardAgentDown
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "1 nodeward agents cannot be scraped, and their nodes may follow no change."}
      - alertname: NodewardSourceUnhealthy
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, source: policy}
            exp_annotations: {summary: "2 agents cannot read source policy, so its keys stay as they are."}
      - alertname: NodewardStartupTaintStuck
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "1 nodes have had a start-up taint for over 15 minutes. Run nodeward explain."}
      - alertname: NodewardLimitReached
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A policy's limit keeps 1 nodes waiting. Run nodeward status."}
      - alertname: NodewardRolloutHalted
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "1 nodes are unhealthy after a change, and hold up its rollout. Run nodeward status."}
      - alertname: NodewardWritingOften
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "1 agents keep writing their Node. Look for a when that flaps, or a rival writer."}
