# The owners of every_feature.rs, which fills in the port. No check fails on a machine that is only slow.
apiVersion: nodeward.dev/v1alpha1
kind: NodePolicy
metadata: {name: gate}
spec:
  allNodes: true
  checks:
    started: {file: /run/started, interval: 1s, timeout: 1m}
  when: checks.started.ok
  startupTaints:
    - {key: example.com/starting, effect: NoSchedule, everyBoot: true}
---
apiVersion: nodeward.dev/v1alpha1
kind: NodePolicy
metadata: {name: checked}
spec:
  allNodes: true
  checks:
    daemon: {http: "http://127.0.0.1:PORT/healthz", interval: 1s, timeout: 1m}
  when: checks.daemon.ok
  labels: {example.com/checked: "true"}
  resources: {example.com/dongle: 2}
  conditions:
    - {type: Checked, reason: ChecksPass}
  limit: {nodes: 100}
---
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata: {name: rack}
spec:
  rules:
    - name: rack
      labels: {example.com/rack: "@local.label.rack"}
