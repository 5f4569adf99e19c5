{{/* Names are fixed: a cluster has one NodePolicy CRD, one group of agents and so one release. */}}

{{/*
A parent chart's templates replace ours of the same name. So each of ours starts with "nodeward.",
and none is one that `helm create nodeward` writes, such as "nodeward.labels".
*/}}

{{- define "nodeward.namespace" -}}
{{ .Values.namespace.name | default .Release.Namespace }}
{{- end }}

{{- define "nodeward.slotsNamespace" -}}
{{ dig "slots" "namespace" "nodeward-slots" .Values.config }}
{{- end }}

{{- define "nodeward.user" -}}
system:serviceaccount:{{ include "nodeward.namespace" . }}:nodeward
{{- end }}

{{- define "nodeward.commonLabels" -}}
app.kubernetes.io/name: nodeward
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* Another name than the agents' keeps its pods out of their DaemonSet and their PodMonitor. */}}
{{- define "nodeward.publisherLabels" -}}
app.kubernetes.io/name: nodeward-publisher
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/*
The next five are conditions: each gives "true" or nothing. After `helm upgrade --reuse-values`,
the values `slots` and `publisher` may be absent.
*/}}
{{- define "nodeward.takesSlots" -}}
{{ if and (dig "enabled" true (.Values.slots | default dict)) (eq .Values.config.sources.policy.mode "enforce") }}true{{ end }}
{{- end }}

{{- define "nodeward.publishes" -}}
{{ if dig "enabled" false (.Values.publisher | default dict) }}true{{ end }}
{{- end }}

{{- define "nodeward.keepsState" -}}
{{ if ne .Values.config.sources.lvms.mode "disabled" }}true{{ end }}
{{- end }}

{{- define "nodeward.deviceAccess" -}}
{{ if and (include "nodeward.keepsState" .) (or .Values.lvms.deviceAccess .Values.config.sources.lvms.wipe.allow) }}true{{ end }}
{{- end }}

{{- define "nodeward.managementSecret" -}}
{{ if and (ne .Values.config.sources.clusterApi.mode "disabled") .Values.clusterApi.kubeconfigSecret.name }}true{{ end }}
{{- end }}

{{- define "nodeward.image" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion }}
{{- if include "nodeward.deviceAccess" . }}
  {{- if and (contains "@" $tag) (not .Values.image.wipingTag) }}
    {{- fail "image.tag has a digest, so device access needs image.wipingTag too" }}
  {{- end }}
  {{- $tag = .Values.image.wipingTag | default (print $tag "-wiping") }}
{{- end }}
{{- print .Values.image.repository ":" $tag }}
{{- end }}

{{/* The agent's file. A source or a feature that is off by default is left out while it is off. */}}
{{- define "nodeward.config" -}}
{{- $config := set (deepCopy .Values.config) "hostRoot" "/host" }}
{{- with .Values.monitoring }}
  {{- if .port }}
    {{- $_ := set $config "listen" (print (ternary "" "127.0.0.1" (or .expose .podMonitor.enabled)) ":" (int .port)) }}
  {{- end }}
{{- end }}
{{- if include "nodeward.managementSecret" . }}
  {{- $_ := set $config.sources.clusterApi "kubeconfig" "/etc/nodeward-management/kubeconfig" }}
{{- end }}
{{- if not (include "nodeward.keepsState" .) }}
  {{- $_ := unset $config "stateDir" }}
{{- end }}
{{- if eq (include "nodeward.slotsNamespace" .) "nodeward-slots" }}
  {{- $_ := unset $config "slots" }}
{{- end }}
{{- if not .Values.config.inventory }}
  {{- $_ := unset $config "inventory" }}
{{- end }}
{{- if not .Values.config.nodeStatus }}
  {{- $_ := unset $config "nodeStatus" }}
{{- end }}
{{- if not .Values.config.sources.policy.checks }}
  {{- $_ := unset $config.sources.policy "checks" }}
{{- end }}
{{- range $name, $source := omit .Values.config.sources "policy" }}
  {{- if eq $source.mode "disabled" }}
    {{- $_ := unset $config.sources $name }}
  {{- end }}
{{- end }}
{{- toYaml $config }}
{{- end }}
