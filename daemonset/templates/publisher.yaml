{{- if include "nodeward.publishes" . }}
{{- $publisher := .Values.publisher }}
{{- $secret := include "nodeward.managementSecret" . }}
{{- $checksum := dict "nodeward.dev/config-checksum" (include "nodeward.config" . | sha256sum) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: nodeward-publisher
  namespace: {{ include "nodeward.namespace" . | quote }}
  labels:
    {{- include "nodeward.commonLabels" . | nindent 4 }}
spec:
  replicas: 1
  {{- /* Two do no harm, but the old one would judge by the old configuration. */}}
  strategy: {type: Recreate}
  selector:
    matchLabels:
      app.kubernetes.io/name: nodeward-publisher
  template:
    metadata:
      labels:
        {{- merge (include "nodeward.publisherLabels" . | fromYaml) ($publisher.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- merge $checksum ($publisher.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: nodeward-publisher
      automountServiceAccountToken: true
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      {{- with $publisher.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- range $field := list "nodeSelector" "tolerations" }}
      {{- with get $publisher $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: publisher
          {{- /* Never the wiping image. */}}
          image: {{ print .Values.image.repository ":" (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [status, --publish]
          env:
            {{- /* The agents' file names a port of the host, and this pod has no journal. */}}
            - {name: NODEWARD_LISTEN, value: ":9712"}
            - {name: NODEWARD_LOG__FORMAT, value: {{ eq (dig "log" "format" "" .Values.config) "json" | ternary "json" "text" }}}
            {{- if .Values.apiServer.host }}
            - {name: KUBERNETES_SERVICE_HOST, value: {{ .Values.apiServer.host | quote }}}
            - {name: KUBERNETES_SERVICE_PORT, value: {{ .Values.apiServer.port | quote }}}
            {{- end }}
            {{- with $publisher.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9712}
          livenessProbe:
            httpGet: {port: metrics, path: /healthz}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: {port: metrics, path: /readyz}
            timeoutSeconds: 10
          {{- with $publisher.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            {{- /* OpenShift's restricted constraints choose the user themselves. */}}
            {{- if not .Values.openshift.scc }}
            runAsUser: 65532
            runAsGroup: 65532
            {{- end }}
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/nodeward, readOnly: true}
            {{- if $secret }}
            - {name: management, mountPath: /etc/nodeward-management, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: nodeward}
        {{- if $secret }}
        - name: management
          secret:
            secretName: {{ .Values.clusterApi.kubeconfigSecret.name | quote }}
            items:
              - {key: {{ .Values.clusterApi.kubeconfigSecret.key | quote }}, path: kubeconfig}
        {{- end }}
{{- end }}
