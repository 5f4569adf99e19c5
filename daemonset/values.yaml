image:
  # No image is published. Build the Dockerfile, push it, and name it here.
  repository: localhost/nodeward
  # Empty is the chart's appVersion. It may end in @sha256:DIGEST.
  tag: ""
  # The Dockerfile's `wiping` target, used only with device access. Empty is TAG-wiping.
  wipingTag: ""
  pullPolicy: IfNotPresent
# Such as [{name: registry}].
imagePullSecrets: []

# The agent's configuration. Permissions, mounts, privilege and the admission policy follow from
# it. The chart itself sets the node's name, the credentials, hostRoot and listen.
config:
  # Also the host's folder. It is mounted only for lvms.
  stateDir: /var/lib/nodeward
  # Each agent publishes its host's facts and its settings as a NodeInventory, for `nodeward plan`
  # and `nodeward facts`. Turning it off deletes them.
  inventory: false
  # Owners may set extended resources and conditions. Each agent may then patch those in its own Node's status.
  nodeStatus: false
  slots:
    # For the Leases behind a policy's limit and rollout. Nothing else should be in it.
    namespace: nodeward-slots
  guard:
    allow: []
    deny: []
    allowNoExecute: false
  # mode is enforce, observe or disabled.
  sources:
    policy:
      mode: enforce
      # For readyDaemonSets and csiDrivers. It lets every node read every pod and CSINode.
      pods: false
      # Lets policies check the node's loopback ports, and the paths under checks.hostPaths.
      checks: false
    bootc:
      mode: disabled
    tas:
      mode: disabled
    clusterApi:
      mode: disabled
    nvidia:
      mode: disabled
      detect: labels
    lvms:
      mode: disabled
      namespace: openshift-lvm-storage
      sweep: true
      wipe:
        # Any entry turns on device access.
        allow: []
    # In place of Node Feature Discovery's worker and master. It mounts what its facts need, and
    # frees feature.node.kubernetes.io and profile.node.kubernetes.io. Extended resources also
    # need nodeStatus, and the options of NFD's worker go under `worker`.
    nfd:
      mode: disabled
      defaultLabels: true
      taints: false

# NodePolicies, each a name and its spec, such as
#   fast-storage: {allNodes: true, labels: {example.com/storage: fast}}
# Helm never deletes one. After removing an entry, run `kubectl delete nodepolicy NAME`.
policies: {}

slots:
  # Lets agents take slots. Without it, a limit or a rollout's atOnce lets no node change.
  enabled: true
  # Makes config.slots.namespace, unless that is the pods' or the release's.
  createNamespace: true

facts:
  # Mounts, read-only, what a policy's `host` input is read from: /sys, /etc/os-release,
  # /run/nodeward and hostDir. Without it the pod knows only kernel, modules, cpuid, memoryBytes,
  # swap and bootId.
  enabled: false
  # The host's folder that has facts.d in it. The kubelet makes it, so choose another where /etc
  # is read-only, as on Talos.
  hostDir: /etc/nodeward
  # Mounts, read-only, what Node Feature Discovery reads: /sys, /etc/os-release, kernelDirs and
  # config.featuresDir. kernelConfig, builtinModules and featureFiles need it. The nfd source
  # turns it on by itself.
  extended: false
  # Where the kernel's configuration and its list of built-in modules are. The kubelet makes one
  # that is missing, so leave out any that a host with a read-only root lacks.
  kernelDirs: [/boot, /lib, /usr]

checks:
  # The host's folders that `file` and `filesystem` checks can see, such as [/run, /var/lib/kubelet].
  # They are mounted read-only, and the kubelet makes one that is missing.
  hostPaths: []

policy:
  # Lets policies read `metrics` from the custom metrics API. config.metrics.url needs no such grant.
  readMetrics: false

monitoring:
  # The host's port for the probes and the metrics. 0 opens none, and the pods have no probes.
  port: 9712
  # Listens on all of the host's addresses, not just on loopback. A PodMonitor implies it.
  expose: false
  # These two need the Prometheus Operator's CRDs. The labels are for its selectors.
  podMonitor:
    enabled: false
    interval: 60s
    labels: {}
  alerts:
    enabled: false
    labels: {}

clusterApi:
  # A Secret in the pods' namespace with the management cluster's kubeconfig. Without one, the
  # Machines are read from this cluster.
  kubeconfigSecret:
    name: ""
    key: value

nvidia:
  # Lets every node read every pod. Without it, a node keeps the DRA driver's label when a
  # GPUCluster goes, because it cannot tell whether a pod still needs the driver.
  readPods: false

lvms:
  # Runs the wiping image, privileged, even if config.sources.lvms.wipe.allow is empty, so that a
  # reimaged host adopts the disks that are already in its volume group.
  deviceAccess: false

# For hosts that run the systemd unit in place of a pod.
systemd:
  # Gives hosts that `nodeward enroll` has enrolled what the pods have, less any write on Nodes.
  enrolledHosts: false
  # Lets every kubelet read the owners.
  unenrolledHosts: false

namespace:
  # Where the pods run. Empty is the release's namespace.
  name: ""
  # Makes that namespace, unless it is the release's, which Helm needs before it can install.
  create: true
  # Its Pod Security level. No other admits the host's network. Empty sets no label.
  podSecurity: privileged

# For a cluster whose `kubernetes` Service does not work until something that waits for nodeward
# has started. The host must be in the API server's certificate.
apiServer:
  host: ""
  port: 6443

journal:
  # Mounts /run/systemd/journal, so that the agent also logs to the node's journal.
  enabled: true

openshift:
  # Makes SecurityContextConstraints that admit just this pod.
  scc: false

daemonSet:
  # False installs only the CRD, the permissions and the policies.
  enabled: true
  nodeSelector:
    kubernetes.io/os: linux
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: nodeward.dev/agent, operator: NotIn, values: [systemd]}
  # The agent lifts taints, so none may keep it away.
  tolerations:
    - operator: Exists
  priorityClassName: system-node-critical
  # Makes a ResourceQuota that limits nothing. GKE admits the two system-* classes only with one.
  priorityQuota: true
  # The node's own resolver, because the cluster's DNS may be waiting for nodeward.
  dnsPolicy: Default
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 10%
  # An agent that exits at its start stops the rollout.
  minReadySeconds: 10
  resources:
    requests: {cpu: 5m, memory: 24Mi}
    limits: {memory: 128Mi}
  # Where SELinux enforces, the journal, stateDir and facts need {type: spc_t}.
  seLinuxOptions: {}
  # More variables. Settings belong in config. With HTTPS_PROXY, put the `kubernetes` Service's
  # address or its range, or else apiServer.host, in NO_PROXY, or the API server is proxied too.
  env: []
  podLabels: {}
  podAnnotations: {}

# One pod that writes each NodePolicy's status, for kubectl, Flux and Argo CD. No agent needs it.
publisher:
  # The CRD has a status only while this is true.
  enabled: false
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  priorityClassName: ""
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 256Mi}
  # More variables, as for daemonSet.env.
  env: []
  podLabels: {}
  podAnnotations: {}

# The agents' own priority level in API Priority and Fairness.
flowControl:
  enabled: true
  nominalConcurrencyShares: 20
