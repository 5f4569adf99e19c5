# A bootc-operator pool. With sources.bootc on, each worker labels itself bootc.dev/managed.
apiVersion: node.bootc.dev/v1alpha1
kind: BootcNodePool
metadata:
  name: workers
spec:
  nodeSelector:
    matchLabels:
      node-role.kubernetes.io/worker: ""
  image:
    ref: registry.example.com/os:stable
