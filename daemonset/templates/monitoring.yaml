{{- $monitoring := .Values.monitoring }}
{{- $labels := include "nodeward.commonLabels" . | fromYaml }}
{{- if and $monitoring.podMonitor.enabled .Values.daemonSet.enabled }}
{{- if not $monitoring.port }}{{ fail "a PodMonitor needs monitoring.port" }}{{ end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: nodeward
  namespace: {{ include "nodeward.namespace" . | quote }}
  labels:
    {{- merge (dict) $labels $monitoring.podMonitor.labels | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: nodeward
  podMetricsEndpoints:
    - port: metrics
      interval: {{ $monitoring.podMonitor.interval }}
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
{{- end }}
{{- if and $monitoring.podMonitor.enabled (include "nodeward.publishes" .) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: nodeward-publisher
  namespace: {{ include "nodeward.namespace" . | quote }}
  labels:
    {{- merge (dict) $labels $monitoring.podMonitor.labels | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: nodeward-publisher
  podMetricsEndpoints:
    - port: metrics
      interval: {{ $monitoring.podMonitor.interval }}
{{- end }}
{{- if $monitoring.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: nodeward
  namespace: {{ include "nodeward.namespace" . | quote }}
  labels:
    {{- merge (dict) $labels $monitoring.alerts.labels | toYaml | nindent 4 }}
spec:
  {{- $groups := (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
  {{- if include "nodeward.publishes" . }}
    {{- $groups = concat $groups (.Files.Get "files/publisher-alerts.yaml" | fromYaml).groups }}
  {{- end }}
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
