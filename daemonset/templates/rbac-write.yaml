{{- /* The bindings of the first two are in admission.yaml. */}}
{{- $enforces := dict }}
{{- range $name, $source := .Values.config.sources }}
  {{- if eq $source.mode "enforce" }}{{ $_ := set $enforces $name true }}{{ end }}
{{- end }}
{{- include "nodeward.clusterRole" (dict "root" . "name" "nodeward-write-nodes") }}
rules:
  {{- if $enforces }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  {{- end }}
  {{- /* `nodeward enroll` looks for this rule, and then grants the same. */}}
  {{- if and $enforces .Values.config.nodeStatus }}
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  {{- end }}
---
{{ include "nodeward.clusterRole" (dict "root" . "name" "nodeward-write-owners") }}
rules:
  {{- /* Also without holdDeletion, to end a hold that exists. */}}
  {{- if $enforces.policy }}
  - apiGroups: [nodeward.dev]
    resources: [nodepolicies]
    verbs: [patch]
  {{- end }}
  {{- if $enforces.bootc }}
  - apiGroups: [node.bootc.dev]
    resources: [bootcnodepools]
    verbs: [patch]
  {{- end }}
  {{- if $enforces.lvms }}
  - apiGroups: [lvm.topolvm.io]
    resources: [lvmvolumegroups]
    verbs: [get, patch]
  {{- end }}
{{- if $enforces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeward-write-events
  namespace: default
  labels:
    {{- include "nodeward.commonLabels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
{{ include "nodeward.binding" (dict "root" . "name" "nodeward-write-events" "namespace" "default" "enrolled" true) }}
{{- end }}
