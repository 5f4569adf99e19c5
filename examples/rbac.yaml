# What an agent needs, granted to the group nodeward:agents. Bind the role to your own
# subject instead if the agents' credentials are in no such group.
#
# This lets every agent patch every Node. It writes only its own, but a stolen credential
# could write the others.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodeward
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch, patch]
  # To tell an absent CRD from an API server that is still starting.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - nodepolicies.nodeward.dev
      - bootcnodepools.node.bootc.dev
      - bootcnodes.node.bootc.dev
    verbs: [list, watch]
  # On owners, patch is only for the finalizer of a deletion hold.
  - apiGroups: [nodeward.dev]
    resources: [nodepolicies]
    verbs: [list, watch, patch]
  # The rest is only for the bootc source.
  - apiGroups: [node.bootc.dev]
    resources: [bootcnodepools]
    verbs: [list, watch, patch]
  - apiGroups: [node.bootc.dev]
    resources: [bootcnodes]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodeward
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nodeward
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: nodeward:agents
