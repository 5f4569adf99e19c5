{{- /* The role's binding is in admission.yaml. */}}
{{- $namespace := include "nodeward.slotsNamespace" . }}
{{- $slots := .Values.slots | default dict }}
{{- /* It stays while policies are only observed, or the slots of nodes that have keys would go with it. */}}
{{- if and (dig "enabled" true $slots) (dig "createNamespace" true $slots) (not (has $namespace (list .Release.Namespace (include "nodeward.namespace" .)))) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace | quote }}
  labels:
    {{- include "nodeward.commonLabels" . | nindent 4 }}
  {{- /* The slots outlast the agents, as the keys do. And nothing can be installed in a namespace that is still going. */}}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    kustomize.toolkit.fluxcd.io/prune: disabled
{{- end }}
{{- if include "nodeward.takesSlots" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeward-write-slots
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "nodeward.commonLabels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create, delete]
{{- end }}
