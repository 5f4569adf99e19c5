# The least that serves bootc-operator's two kinds. Any field is kept.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bootcnodepools.node.bootc.dev
spec:
  group: node.bootc.dev
  names: {kind: BootcNodePool, plural: bootcnodepools}
  scope: Cluster
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
      subresources: {status: {}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bootcnodes.node.bootc.dev
spec:
  group: node.bootc.dev
  names: {kind: BootcNode, plural: bootcnodes}
  scope: Cluster
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
