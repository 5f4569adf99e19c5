{{- /*
Unlike NodePolicy's, this CRD is not kept: turning the setting off deletes the inventories with it,
so that none goes stale. The role's binding is in admission.yaml.
*/}}
{{- if .Values.config.inventory }}
{{- $crd := .Files.Get "files/inventory-crd.yaml" | fromYaml }}
{{- $_ := set $crd.metadata "labels" (include "nodeward.commonLabels" . | fromYaml) }}
{{- toYaml $crd }}
---
{{ include "nodeward.clusterRole" (dict "root" . "name" "nodeward-write-inventories") }}
rules:
  - apiGroups: [nodeward.dev]
    resources: [nodeinventories]
    verbs: [list, watch, create, update]
  # To tell an absent CRD from an API server that is still starting.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [nodeinventories.nodeward.dev]
    verbs: [list, watch]
{{- end }}
