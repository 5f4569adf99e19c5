{{- if include "nodeward.publishes" . }}
{{- $sources := .Values.config.sources }}
{{- $namespace := include "nodeward.namespace" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nodeward-publisher
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "nodeward.commonLabels" . | nindent 4 }}
automountServiceAccountToken: false
---
{{ include "nodeward.clusterRole" (dict "root" . "name" "nodeward-publisher") }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [nodeward.dev]
    resources: [nodepolicies{{ if dig "inventory" false .Values.config }}, nodeinventories{{ end }}]
    verbs: [list, watch]
  {{- if $sources.policy.pods }}
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list, watch]
  {{- end }}
  - apiGroups: [nodeward.dev]
    resources: [nodepolicies/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeward-publisher
  namespace: default
  labels:
    {{- include "nodeward.commonLabels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
{{- if include "nodeward.takesSlots" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nodeward-publisher-slots
  namespace: {{ include "nodeward.slotsNamespace" . | quote }}
  labels:
    {{- include "nodeward.commonLabels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
{{- end }}

{{- /* It reads the other owners by the agents' roles. Each entry is a binding, its role and their namespace. */}}
{{- $bindings := list
  (list "nodeward-publisher" "nodeward-publisher" "")
  (list "nodeward-publisher" "nodeward-publisher" "default")
  (list "nodeward-publisher-owners" "nodeward-read-owners" "") }}
{{- if and (ne $sources.clusterApi.mode "disabled") (not (include "nodeward.managementSecret" .)) }}
  {{- $bindings = append $bindings (list "nodeward-publisher-machines" "nodeward-read-machines" $sources.clusterApi.namespace) }}
{{- end }}
{{- if include "nodeward.takesSlots" . }}
  {{- $bindings = append $bindings (list "nodeward-publisher-slots" "nodeward-publisher-slots" (include "nodeward.slotsNamespace" .)) }}
{{- end }}
{{- range $bindings }}
{{- $kind := empty (last .) | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ first . }}
  {{- with last . }}
  namespace: {{ . | quote }}
  {{- end }}
  labels:
    {{- include "nodeward.commonLabels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ index . 1 }}}
subjects:
  - {kind: ServiceAccount, name: nodeward-publisher, namespace: {{ $namespace | quote }}}
{{- end }}
{{- end }}
