{{- if .Values.daemonSet.enabled }}
{{- $set := .Values.daemonSet }}
{{- $state := include "nodeward.keepsState" . }}
{{- $devices := include "nodeward.deviceAccess" . }}
{{- $secret := include "nodeward.managementSecret" . }}
{{- $nvidia := .Values.config.sources.nvidia }}
{{- $facts := .Values.facts.enabled }}
{{- /* After `helm upgrade --reuse-values`, the values of a later release may be absent. */}}
{{- $extended := or .Values.facts.extended (ne (dig "nfd" "mode" "disabled" .Values.config.sources) "disabled") }}
{{- $kernelDirs := dig "kernelDirs" (list "/boot" "/lib" "/usr") .Values.facts }}
{{- $featuresDir := .Values.config.featuresDir | default "/etc/kubernetes/node-feature-discovery/features.d" }}
{{- $sys := or $facts $extended $devices (and (ne $nvidia.mode "disabled") (eq $nvidia.detect "pci")) }}
{{- /* A folder can be mounted only once, and the facts may have it already. */}}
{{- $checkPaths := list }}
{{- range $path := ternary (dig "hostPaths" list (.Values.checks | default dict)) list (dig "checks" false .Values.config.sources.policy) }}
  {{- if not (or (and $sys (eq $path "/sys")) (and $devices (eq $path "/dev")) (and $extended (has $path (append $kernelDirs $featuresDir))) (and $facts (has $path (list "/etc/nodeward" "/run/nodeward")))) }}
    {{- $checkPaths = append $checkPaths $path }}
  {{- end }}
{{- end }}
{{- $checksum := dict "nodeward.dev/config-checksum" (include "nodeward.config" . | sha256sum) }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nodeward
  namespace: {{ include "nodeward.namespace" . | quote }}
  labels:
    {{- include "nodeward.commonLabels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nodeward
  minReadySeconds: {{ $set.minReadySeconds }}
  updateStrategy:
    type: {{ $set.updateStrategy.type }}
    {{- if eq $set.updateStrategy.type "RollingUpdate" }}
    rollingUpdate:
      {{- toYaml $set.updateStrategy.rollingUpdate | nindent 6 }}
    {{- end }}
  template:
    metadata:
      labels:
        {{- merge (include "nodeward.commonLabels" . | fromYaml) $set.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge $checksum $set.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: nodeward
      automountServiceAccountToken: true
      hostNetwork: true
      {{- if $devices }}
      hostPID: true
      {{- end }}
      dnsPolicy: {{ $set.dnsPolicy }}
      enableServiceLinks: false
      {{- /* The agent stops at once, unless it is in the middle of a wipe. */}}
      terminationGracePeriodSeconds: {{ if $devices }}60{{ else }}10{{ end }}
      {{- with $set.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- range $field := list "nodeSelector" "affinity" "tolerations" }}
      {{- with get $set $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: nodeward
          image: {{ include "nodeward.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            {{- if .Values.apiServer.host }}
            - name: KUBERNETES_SERVICE_HOST
              value: {{ .Values.apiServer.host | quote }}
            - name: KUBERNETES_SERVICE_PORT
              value: {{ .Values.apiServer.port | quote }}
            {{- end }}
            {{- with $set.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with int .Values.monitoring.port }}
          {{- if not (has (dig "rollingUpdate" "maxSurge" 0 $set.updateStrategy | toString) (list "0" "0%")) }}
            {{- fail "two pods cannot share the host's port, so maxSurge needs monitoring.port: 0" }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: {{ . }}}
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /healthz}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: metrics, path: /readyz}
            periodSeconds: 10
            timeoutSeconds: 10
            {{- /* Each change is a write of the pod, so a short outage should cause none. */}}
            failureThreshold: 12
          {{- end }}
          {{- with $set.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            readOnlyRootFilesystem: true
            {{- if $state }}
            {{- /* The kubelet makes stateDir as root's, and its owner needs no capability. */}}
            runAsUser: 0
            runAsGroup: 0
            {{- else }}
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            {{- end }}
            {{- if $devices }}
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
            {{- end }}
            {{- with $set.seLinuxOptions }}
            seLinuxOptions:
              {{- toYaml . | nindent 14 }}
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/nodeward, readOnly: true}
            {{- if $secret }}
            - {name: management, mountPath: /etc/nodeward-management, readOnly: true}
            {{- end }}
            {{- if .Values.journal.enabled }}
            - {name: journal, mountPath: /run/systemd/journal, readOnly: true}
            {{- end }}
            {{- /* With propagation, a disk that the host mounts later is seen, and one that it unmounts is let go. */}}
            {{- range $place, $path := $checkPaths }}
            - {name: check-{{ $place }}, mountPath: {{ print "/host" $path | quote }}, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
            {{- if $sys }}
            - {name: sys, mountPath: /host/sys, readOnly: true}
            {{- end }}
            {{- if or $facts $extended }}
            - {name: os-release, mountPath: /host/etc/os-release, readOnly: true}
            {{- end }}
            {{- if $extended }}
            {{- range $place, $path := $kernelDirs }}
            - {name: kernel-{{ $place }}, mountPath: {{ print "/host" $path | quote }}, readOnly: true}
            {{- end }}
            - {name: features, mountPath: {{ print "/host" $featuresDir | quote }}, readOnly: true}
            {{- end }}
            {{- if $facts }}
            - {name: local-facts, mountPath: /host/etc/nodeward, readOnly: true}
            - {name: bootc-status, mountPath: /host/run/nodeward, readOnly: true}
            {{- end }}
            {{- if $state }}
            - {name: state, mountPath: {{ .Values.config.stateDir | quote }}}
            {{- end }}
            {{- if $devices }}
            - {name: dev, mountPath: /host/dev}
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
        {{- if .Values.journal.enabled }}
        {{- /* The folder, because journald may make its socket anew. A host may have neither. */}}
        - name: journal
          hostPath: {path: /run/systemd/journal, type: DirectoryOrCreate}
        {{- end }}
        {{- range $place, $path := $checkPaths }}
        - name: check-{{ $place }}
          hostPath: {path: {{ $path | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if $sys }}
        - name: sys
          hostPath: {path: /sys, type: Directory}
        {{- end }}
        {{- if or $facts $extended }}
        {{- /* Not all of /etc and /run, which have the kubelet's key and the runtime's socket. */}}
        - name: os-release
          hostPath: {path: /etc/os-release, type: File}
        {{- end }}
        {{- if $extended }}
        {{- /* Whole, because the kubelet cannot make a missing /usr/src in a read-only /usr. */}}
        {{- range $place, $path := $kernelDirs }}
        - name: kernel-{{ $place }}
          hostPath: {path: {{ $path | quote }}, type: DirectoryOrCreate}
        {{- end }}
        - name: features
          hostPath: {path: {{ $featuresDir | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if $facts }}
        - name: local-facts
          hostPath: {path: {{ .Values.facts.hostDir | quote }}, type: DirectoryOrCreate}
        - name: bootc-status
          hostPath: {path: /run/nodeward, type: DirectoryOrCreate}
        {{- end }}
        {{- if $state }}
        - name: state
          hostPath: {path: {{ .Values.config.stateDir | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if $devices }}
        - name: dev
          hostPath: {path: /dev, type: Directory}
        {{- end }}
{{- end }}
