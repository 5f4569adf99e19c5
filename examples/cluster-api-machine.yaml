# What Cluster API's controllers make for one node. With sources.clusterApi on, the Node whose
# provider ID is docker:////worker-1 takes the role label and loses its uninitialized taint.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: production, namespace: default}
spec:
  paused: false
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: DevMachine
metadata: {name: worker-1, namespace: default}
spec:
  backend: {docker: {}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: worker-1
  namespace: default
  labels:
    cluster.x-k8s.io/cluster-name: production
    node-role.kubernetes.io/worker: ""
spec:
  clusterName: production
  providerID: docker:////worker-1
  bootstrap: {dataSecretName: worker-1}
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: DevMachine, name: worker-1}
