apiVersion: v2
name: nodeward
description: A node agent that applies its owners' labels, annotations and taints, and takes them away again
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.32.0-0"
keywords: [node, labels, taints, bootc]
annotations:
  licenses: Apache-2.0
