{{- /* Their bindings are in admission.yaml. */}}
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
