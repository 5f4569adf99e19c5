# Dedicates the storage pool's nodes to fast storage, and opens them to pods once they say so.
apiVersion: nodeward.dev/v1alpha1
kind: NodePolicy
metadata:
  name: fast-storage
spec:
  nodeSelector:
    matchLabels:
      example.com/pool: storage
  labels:
    example.com/storage: fast
  annotations:
    example.com/runbook: storage-nodes
  taints:
    - {key: example.com/storage, value: fast, effect: NoSchedule}
  startupTaints:
    - {key: example.com/not-ready, effect: NoSchedule}
  existing: Replace
