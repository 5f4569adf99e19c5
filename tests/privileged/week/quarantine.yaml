# One check of each kind. The test fills in the port.
apiVersion: nodeward.dev/v1alpha1
kind: NodePolicy
metadata: {name: quarantine}
spec:
  allNodes: true
  checks:
    api: {tcp: "127.0.0.1:443", timeout: 1m}
    cache: {http: "http://127.0.0.1:PORT/healthz", interval: 1s, timeout: 1m}
    worn: {file: /var/lib/disks/worn-out, interval: 1s, timeout: 1m}
    disks: {filesystem: /var/lib/disks, timeout: 1m}
  when: >-
    !checks.api.ok || !checks.cache.ok || checks.worn.ok
    || checks.disks.readOnly || checks.disks.freeBytes < 1024
  clearAfter: 0s
  taints:
    - {key: example.com/quarantine, effect: NoSchedule}
  conditions:
    - {type: Sick, reason: CheckFails}
  limit: {nodes: 2}
