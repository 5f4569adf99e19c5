{{/*
It matches Leases in every namespace, so that no other grant lets an agent near a kubelet's or a
controller's. The owner's UID is not checked: an agent deletes the slots of its node's earlier Node,
and the garbage collector deletes one that is made with a wrong UID.
*/}}
{{- define "nodeward.admission.nodeward-slots" -}}
matchConstraints:
  resourceRules:
    {{- include "nodeward.admission.rule" (list "coordination.k8s.io" "leases") | nindent 4 }}
{{ include "nodeward.admission.agents" . }}
variables:
  {{- include "nodeward.admission.node" . | nindent 2 }}
  - name: lease
    expression: "request.operation == 'DELETE' ? dyn(oldObject) : dyn(object)"
  - name: owners
    expression: variables.lease.metadata.?ownerReferences.orValue([])
validations:
  {{- include "nodeward.admission.isBound" . | nindent 2 }}
  - expression: >-
      request.namespace == '{{ include "nodeward.slotsNamespace" . }}'
      && 'nodeward.dev/semaphore' in variables.lease.metadata.?labels.orValue({})
      && variables.lease.metadata.name.matches('-(limit|rollout)-[0-9a-f]{12}-x?[0-9a-f]+$')
    reason: Forbidden
    message: An agent may touch no Lease but a slot in namespace {{ include "nodeward.slotsNamespace" . }}. Use another credential.
  - expression: request.operation != 'UPDATE'
    reason: Forbidden
    message: An agent may make and delete a slot, but not change one.
  - expression: >-
      size(variables.owners) == 1 && variables.owners.all(o, o.apiVersion == 'v1' && o.kind == 'Node'
        && o.name == variables.node)
      && variables.lease.?spec.?holderIdentity.orValue('') == variables.node
    reason: Forbidden
    messageExpression: >-
      'The agent of ' + variables.node + ' may make and delete only its own slots.'
  - expression: >-
      request.operation == 'DELETE' || size(variables.lease.metadata.?finalizers.orValue([])) == 0
        && variables.owners.all(o, !o.?blockOwnerDeletion.orValue(false)) && size(variables.lease.spec) == 1
    reason: Forbidden
    message: A slot has no finalizer, does not block its Node's deletion, and has only a holderIdentity.
  {{- /* For any other kind of deletion the server adds a finalizer. */}}
  - expression: >-
      request.operation != 'DELETE' || dyn(request.options).?propagationPolicy.orValue('Background') == 'Background'
        && !dyn(request.options).?orphanDependents.orValue(false)
    reason: Forbidden
    message: An agent may delete a slot only in the background.
{{- end }}
