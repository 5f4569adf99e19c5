# One vendor's program leaves a file in features.d, and its rule makes a resource of that.
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata: {name: dongles}
spec:
  rules:
    - name: dongles
      labels: {example.com/licensed: "true"}
      extendedResources: {example.com/dongle: "@local.label.dongles"}
      matchFeatures:
        - feature: local.label
          matchExpressions:
            dongles: {op: Gt, value: ["0"]}
---
# Another's reports what it has found as a NodeFeature.
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeature
metadata:
  name: gpu-of-node-b
  namespace: default
  labels: {nfd.node.kubernetes.io/node-name: node-b}
spec:
  labels: {pci-10de.present: "true"}
  features:
    flags:
      kernel.loadedmodule:
        elements: {nvidia_peermem: {}}
