{{- if or .Values.daemonSet.enabled (include "nodeward.publishes" .) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: nodeward
  namespace: {{ include "nodeward.namespace" . | quote }}
  labels:
    {{- include "nodeward.commonLabels" . | nindent 4 }}
data:
  config.yaml: |
    {{- include "nodeward.config" . | nindent 4 }}
{{- end }}
