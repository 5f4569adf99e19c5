# The unit's defaults. A host's own settings go in /etc/nodeward.
kubeconfig: kubelet
# Until `nodeward enroll` has granted this, the agent acts as the kubelet.
enrolled: true
