# Everything is on but lvms. With it the agents would be root, and could check what others cannot.
image: {pullPolicy: Never}
daemonSet: {minReadySeconds: 0}
# The kubelets of one test share a network, where only one pod could have the port.
monitoring: {port: 0}
publisher: {enabled: true}
systemd: {enrolledHosts: true}
# These nodes' /etc is read-only.
facts: {enabled: true, hostDir: /var/lib/site}
checks: {hostPaths: [/run, /var/lib/disks]}
config:
  featuresDir: /var/lib/features
  inventory: true
  nodeStatus: true
  sources:
    policy: {pods: true, checks: true, holdDeletion: true}
    bootc: {mode: enforce}
    tas: {mode: enforce}
    clusterApi: {mode: enforce, namespace: default, clusterName: production}
    nvidia: {mode: enforce}
    nfd: {mode: enforce, taints: true}
policies:
  gate:
    allNodes: true
    checks:
      warm: {file: /run/cache-is-warm, interval: 1s}
    when: conditions.Ready == 'True' && checks.warm.ok
    startupTaints:
      - {key: example.com/starting, effect: NoSchedule, everyBoot: true}
