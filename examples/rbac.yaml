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
      - nodeinventories.nodeward.dev
      - bootcnodepools.node.bootc.dev
      - bootcnodes.node.bootc.dev
      - taspolicies.telemetry.intel.com
      - clusters.cluster.x-k8s.io
      - machines.cluster.x-k8s.io
      - machinepools.cluster.x-k8s.io
      - clusterpolicies.nvidia.com
      - gpuclusters.nvidia.com
      - lvmvolumegroups.lvm.topolvm.io
      - nodefeaturerules.nfd.k8s-sigs.io
      - nodefeatures.nfd.k8s-sigs.io
    verbs: [list, watch]
  # On owners, patch is only for the cleanup finalizer.
  - apiGroups: [nodeward.dev]
    resources: [nodepolicies]
    verbs: [list, watch, patch]
  # For problems that `kubectl describe node` shows. It can be a Role in the namespace default.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # Only with the setting inventory.
  - apiGroups: [nodeward.dev]
    resources: [nodeinventories]
    verbs: [list, watch, create, update]
  # Only with the setting nodeStatus.
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  # Keep of the rest only what your sources need. For bootc:
  - apiGroups: [node.bootc.dev]
    resources: [bootcnodepools]
    verbs: [list, watch, patch]
  - apiGroups: [node.bootc.dev]
    resources: [bootcnodes]
    verbs: [list, watch]
  # For tas. The second is also for a policy's metrics, and is not needed with metrics.url.
  - apiGroups: [telemetry.intel.com]
    resources: [taspolicies]
    verbs: [list, watch]
  - apiGroups: [custom.metrics.k8s.io]
    resources: ["*"]
    verbs: [get]
  # For clusterApi, in the management cluster, with the rule on CRDs above. These two can be
  # a Role in the Cluster's namespace.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines, machinepools, clusters]
    verbs: [list, watch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [list, watch]
  # For nvidia. The second lets every node read every pod, and is only for leaving GPUCluster
  # and for sources.policy.pods.
  - apiGroups: [nvidia.com]
    resources: [clusterpolicies, gpuclusters]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # For a policy that reads csiDrivers.
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list, watch]
  # For nfd.
  - apiGroups: [nfd.k8s-sigs.io]
    resources: [nodefeaturerules, nodefeatures]
    verbs: [list, watch]
  # For lvms. The first can be a Role in the operator's namespace.
  - apiGroups: [lvm.topolvm.io]
    resources: [lvmvolumegroups]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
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
---
# For a policy's limit and rollout.
apiVersion: v1
kind: Namespace
metadata:
  name: nodeward-slots
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeward
  namespace: nodeward-slots
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nodeward
  namespace: nodeward-slots
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: nodeward
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: nodeward:agents
