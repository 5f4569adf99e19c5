{{- /*
No agent may be able to write while an admission policy is missing. Helm sorts by kind, and would
bind the roles before it made the policies. But it keeps a List's own order, and handles the List
after the roles. So it creates roles, then policies, then the roles' bindings, and deletes in the
same order. A grant needs both role and binding, so it is the last thing to appear and the first to go.

Argo CD goes by the sync waves instead. Helm 4 loses the List when it has a post-renderer, and Flux's
kustomize-controller sorts by kind; docs/guides/security.md says what to do there.

All the policies exist whichever features are on, so no upgrade can grant ahead of them.
*/ -}}
apiVersion: v1
kind: List
metadata:
  name: nodeward
items:
  {{- range $name := list "nodeward-nodes" "nodeward-holds" "nodeward-lvms" "nodeward-inventories" "nodeward-slots" }}
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata:
      name: {{ $name }}
      labels:
        {{- include "nodeward.commonLabels" $ | nindent 8 }}
      annotations: {argocd.argoproj.io/sync-wave: "-1"}
    spec:
      failurePolicy: Fail
      {{- include (print "nodeward.admission." $name) $ | nindent 6 }}
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata:
      name: {{ $name }}
      labels:
        {{- include "nodeward.commonLabels" $ | nindent 8 }}
      annotations: {argocd.argoproj.io/sync-wave: "-1"}
    spec:
      policyName: {{ $name }}
      validationActions: [Deny]
  {{- end }}
  - {{ include "nodeward.binding" (dict "root" . "name" "nodeward-write-nodes") | indent 4 | trim }}
  - {{ include "nodeward.binding" (dict "root" . "name" "nodeward-write-owners" "enrolled" true) | indent 4 | trim }}
  {{- if .Values.config.inventory }}
  - {{ include "nodeward.binding" (dict "root" . "name" "nodeward-write-inventories" "enrolled" true) | indent 4 | trim }}
  {{- end }}
  {{- if include "nodeward.takesSlots" . }}
  - {{ include "nodeward.binding" (dict "root" . "name" "nodeward-write-slots" "namespace" (include "nodeward.slotsNamespace" .) "enrolled" true) | indent 4 | trim }}
  {{- end }}
