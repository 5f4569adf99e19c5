# The LVM Storage operator makes one of these for each device class of an LVMCluster.
apiVersion: v1
kind: Namespace
metadata:
  name: openshift-lvm-storage
---
apiVersion: lvm.topolvm.io/v1alpha1
kind: LVMVolumeGroup
metadata:
  name: vg1
  namespace: openshift-lvm-storage
spec:
  nodeSelector:
    nodeSelectorTerms:
      - matchExpressions:
          - {key: example.com/pool, operator: In, values: [storage]}
  deviceSelector:
    paths: [/dev/disk/by-id/nvme-Example_A1]
    forceWipeDevicesAndDestroyAllData: true
