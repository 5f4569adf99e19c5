{{- $sources := .Values.config.sources }}
{{- $on := dict }}
{{- range $name, $source := $sources }}
  {{- $_ := set $on $name (ne $source.mode "disabled") }}
{{- end }}
{{- $machines := and $on.clusterApi (not (include "nodeward.managementSecret" .)) }}

{{- /* The LVMS and TAS namespaces may not exist yet, so their kinds are in the ClusterRole. */}}
{{- $owners := dict }}
{{- if $on.policy }}{{ $_ := set $owners "nodeward.dev" (list "nodepolicies") }}{{ end }}
{{- if $on.bootc }}{{ $_ := set $owners "node.bootc.dev" (list "bootcnodepools" "bootcnodes") }}{{ end }}
{{- if $on.tas }}{{ $_ := set $owners "telemetry.intel.com" (list "taspolicies") }}{{ end }}
{{- if $on.nvidia }}{{ $_ := set $owners "nvidia.com" (list "clusterpolicies" "gpuclusters") }}{{ end }}
{{- if $on.lvms }}{{ $_ := set $owners "lvm.topolvm.io" (list "lvmvolumegroups") }}{{ end }}
{{- if $on.nfd }}{{ $_ := set $owners "nfd.k8s-sigs.io" (list "nodefeaturerules" "nodefeatures") }}{{ end }}

{{- $crds := list }}
{{- range $group, $resources := $owners }}
  {{- range $resources }}{{ $crds = append $crds (print . "." $group) }}{{ end }}
{{- end }}
{{- if $machines }}
  {{- $crds = concat $crds (list "clusters.cluster.x-k8s.io" "machinepools.cluster.x-k8s.io" "machines.cluster.x-k8s.io") }}
{{- end }}
{{- include "nodeward.clusterRole" (dict "root" . "name" "nodeward-read-owners") }}
rules:
  {{- range $group, $resources := $owners }}
  - apiGroups: [{{ $group }}]
    resources: [{{ join ", " $resources }}]
    verbs: [list, watch]
  {{- end }}
  {{- with $crds }}
  # To tell an absent CRD from an API server that is still starting.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      {{- toYaml . | nindent 6 }}
    verbs: [list, watch]
  {{- end }}
  {{- if and (or $on.tas (and $on.policy .Values.policy.readMetrics)) (not (dig "metrics" "url" "" .Values.config)) }}
  - apiGroups: [custom.metrics.k8s.io]
    resources: ["*"]
    verbs: [get]
  {{- end }}
---
{{ include "nodeward.binding" (dict "root" . "name" "nodeward-read-owners" "enrolled" true "kubelets" true) }}
---
{{ include "nodeward.clusterRole" (dict "root" . "name" "nodeward-read-nodes") }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [{{ if $on.lvms }}get, {{ end }}list, watch]
  {{- if or (and $on.policy $sources.policy.pods) (and $on.nvidia .Values.nvidia.readPods) }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  {{- end }}
  {{- if and $on.policy $sources.policy.pods }}
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list, watch]
  {{- end }}
---
{{ include "nodeward.binding" (dict "root" . "name" "nodeward-read-nodes" "enrolled" true) }}
{{- if $machines }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeward-read-machines
  namespace: {{ $sources.clusterApi.namespace | quote }}
  labels:
    {{- include "nodeward.commonLabels" . | nindent 4 }}
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters, machinepools, machines]
    verbs: [list, watch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [list, watch]
---
{{ include "nodeward.binding" (dict "root" . "name" "nodeward-read-machines" "namespace" $sources.clusterApi.namespace "enrolled" true "kubelets" true) }}
{{- end }}
