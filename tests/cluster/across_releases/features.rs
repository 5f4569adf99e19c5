//! The owners that the releases take turns on. A feature that stores something gets a row here.

use super::NODE;

/// Something that both releases can do. Under each release the test makes the edit and takes it
/// back, so the next release finds a ledger that this one wrote.
pub struct Feature {
    pub owners: &'static str,
    /// A text in `owners`, and what replaces it.
    pub edit: [&'static str; 2],
    /// What [`super::shown`] has under this name tells whether the Node has followed.
    pub witness: &'static str,
    /// Without the edit, and with it.
    pub values: [Option<&'static str>; 2],
}

pub const FEATURES: &[Feature] = &[
    Feature {
        owners: include_str!("../../../examples/fast-storage.yaml"),
        edit: ["example.com/pool: storage", "example.com/pool: other"],
        witness: "label:example.com/storage",
        values: [Some("fast"), Some("slow")],
    },
    Feature {
        owners: "{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: conditional}, spec: {
            allNodes: true, when: 'size(conditions) == 0', setAfter: 100ms, clearAfter: 100ms,
            spread: 100ms, priority: 1, labelsFrom: {example.com/name: node.metadata.name},
            annotations: {example.com/long: 'The ledger has only a digest of a value that is as long as this one.'},
            remove: {labels: [example.com/old]}}}",
        edit: ["== 0", "> 0"],
        witness: "label:example.com/name",
        values: [Some(NODE), None],
    },
    Feature {
        owners: "{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: too-late}, spec: {
            allNodes: true, labels: {example.com/tier: gold}, existing: Keep, deletionPolicy: Orphan,
            startupTaints: [{key: example.com/stuck, effect: NoSchedule}]}}",
        edit: ["allNodes: true", "nodeSelector: {matchLabels: {example.com/pool: other}}"],
        witness: "problem:NodePolicy.nodeward.dev/too-late",
        values: [Some("KeyTaken"), None],
    },
    // Only the working tree records a boot for it.
    Feature {
        owners: "{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: continuous}, spec: {
            allNodes: true, when: 'size(conditions) == 0', clearAfter: 100ms,
            startupTaints: [{key: example.com/daemons, effect: NoSchedule, continuous: true}]}}",
        edit: ["== 0", "> 0"],
        witness: "taint:example.com/daemons:NoSchedule",
        values: [None, Some("")],
    },
    Feature {
        owners: include_str!("../../../examples/cluster-api-machine.yaml"),
        edit: ["node-role.kubernetes.io/worker", "node-role.kubernetes.io/other"],
        witness: "label:node-role.kubernetes.io/worker",
        values: [Some(""), None],
    },
    // It selects on the Machine's label.
    Feature {
        owners: include_str!("../../../examples/bootc-pool.yaml"),
        edit: ["node-role.kubernetes.io/worker", "node-role.kubernetes.io/other"],
        witness: "label:bootc.dev/managed",
        values: [Some(""), None],
    },
    Feature {
        owners: include_str!("../../../examples/tas-policy.yaml"),
        edit: ["target: 4", "target: 40"],
        witness: "label:telemetry.aware.scheduling.overloaded/load",
        values: [Some("high"), None],
    },
    Feature {
        owners: include_str!("../../../examples/nvidia-cluster-policy.yaml"),
        edit: ["toolkit: {}", "toolkit: {}\n  sandboxWorkloads: {enabled: true, defaultWorkload: vm-vgpu}"],
        witness: "label:nvidia.com/gpu.deploy.driver",
        values: [Some("true"), None],
    },
    // The agent's host has no device, and nothing is allowed to be wiped.
    Feature {
        owners: "{apiVersion: lvm.topolvm.io/v1alpha1, kind: LVMVolumeGroup, metadata: {name: vg1, namespace: default},
            spec: {deviceSelector: {paths: [/dev/absent], forceWipeDevicesAndDestroyAllData: true}}}",
        edit: ["true", "false"],
        witness: "problem:LVMVolumeGroup.lvm.topolvm.io/default/vg1",
        values: [Some("DeviceUnreadable"), None],
    },
];

/// Something that the first release cannot do. It is turned on after the last upgrade. The first
/// release may then report that it does not understand an owner, but must leave the keys as they are.
pub struct Addition {
    /// More values for the working tree's chart.
    pub chart_values: &'static str,
    pub owners: &'static str,
    pub witness: &'static str,
    pub value: &'static str,
}

pub const ADDITIONS: &[Addition] = &[Addition {
    chart_values: "config: {nodeStatus: true}",
    // The guarded one is for a problem that names a resource.
    owners: "{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: computed}, spec: {
            allNodes: true, resources: {example.com/dongle: 2, k8s.io/guarded: 1}, annotationsFrom: {example.com/sum: 1 + 1},
            labelSets: [{prefix: set.example.com/, from: '[node.metadata.name]'}]}}",
    witness: "resource:example.com/dongle",
    value: "2",
},
Addition {
    chart_values: "{}",
    owners: "{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: sick}, spec: {
            allNodes: true, conditions: [{type: Sick, reason: Always}]}}",
    witness: "condition:Sick",
    value: "True",
},
Addition {
    chart_values: "policies: {from-values: {allNodes: true, labels: {example.com/from: values}}}",
    owners: "",
    witness: "label:example.com/from",
    value: "values",
},
Addition {
    chart_values: "{}",
    owners: "{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: every-boot}, spec: {
            allNodes: true, when: 'false', startupTaints: [
              {key: example.com/gpu, effect: NoSchedule, value: pending, continuous: true, everyBoot: true}]}}",
    witness: "taint:example.com/gpu:NoSchedule",
    value: "pending",
},
Addition {
    chart_values: "config: {sources: {policy: {pods: true}}}",
    owners: "{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: csi}, spec: {
            allNodes: true, labelsFrom: {example.com/csi-drivers: size(csiDrivers)}}}",
    witness: "label:example.com/csi-drivers",
    value: "0",
},
Addition {
    chart_values: "config: {sources: {policy: {checks: true}}}",
    owners: "{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: checked}, spec: {
            allNodes: true, checks: {flag: {file: /absent}}, labelsFrom: {example.com/flag: checks.flag.ok}}}",
    witness: "label:example.com/flag",
    value: "false",
},
// The second rule fails, so the ledger also has a problem whose key is no valid one.
Addition {
    chart_values: "config: {sources: {nfd: {mode: enforce, defaultLabels: false}}}",
    owners: "{apiVersion: nfd.k8s-sigs.io/v1alpha1, kind: NodeFeatureRule, metadata: {name: r}, spec: {rules: [
            {name: a, labels: {example.com/rule: '@system.name.nodename'}},
            {name: b, labelsTemplate: example.com/b, matchFeatures: [{feature: system.name}]}]}}",
    witness: "label:example.com/rule",
    value: NODE,
},
Addition {
    chart_values: "{}",
    owners: "{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: bounded}, spec: {
            allNodes: true, labels: {example.com/bounded: 'yes'}, limit: {nodes: 1}, rollout: {atOnce: 1}}}
---
{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: limited}, spec: {
            allNodes: true, labels: {example.com/limited: 'yes'}, limit: {nodes: 0}}}",
    witness: "label:example.com/bounded",
    value: "yes",
}];
