# For the nfd source. It labels a node with the number of its NVIDIA GPUs, and then with their model.
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata:
  name: gpus
spec:
  rules:
    - name: count
      labelsTemplate: example.com/gpus={{ len .pci.device }}
      varsTemplate: device={{ (index .pci.device 0).device }}
      matchFeatures:
        - feature: pci.device
          matchExpressions:
            vendor: {op: In, value: ["10de"]}
            class: {op: InRegexp, value: ["^03"]}
    - name: hopper
      labels:
        example.com/gpu-family: hopper
      matchFeatures:
        - feature: rule.matched
          matchExpressions:
            device: {op: InRegexp, value: ["^23"]}
