{{/*
The owner's UID is not checked. A pod's token goes on naming the earlier Node after its node has
registered again, and the commands ignore an inventory with a wrong UID.
*/}}
{{- define "nodeward.admission.nodeward-inventories" -}}
matchConstraints:
  resourceRules:
    {{- include "nodeward.admission.rule" (list "nodeward.dev" "nodeinventories") | nindent 4 }}
{{ include "nodeward.admission.agents" . }}
variables:
  {{- include "nodeward.admission.node" . | nindent 2 }}
  - name: before
    expression: "oldObject == null ? dyn({}) : dyn(oldObject.metadata)"
  - name: after
    expression: "object == null ? dyn({}) : dyn(object.metadata)"
  - name: owners
    expression: variables.after.?ownerReferences.orValue([])
validations:
  {{- include "nodeward.admission.isBound" . | nindent 2 }}
  - expression: request.operation != 'DELETE'
    reason: Forbidden
    message: An agent may not delete a NodeInventory. Use another credential.
  - expression: variables.after.?name.orValue('') == variables.node
    reason: Forbidden
    messageExpression: >-
      'The agent of ' + variables.node + ' may write only its own NodeInventory.'
  - expression: >-
      size(variables.owners) == 1 && variables.owners.all(o, o.apiVersion == 'v1' && o.kind == 'Node'
        && o.name == variables.node && !o.?blockOwnerDeletion.orValue(false))
    reason: Forbidden
    message: A NodeInventory must have its own Node as its one owner, and not block that Node's deletion.
  - expression: >-
      ['labels', 'annotations', 'finalizers'].all(k, variables.after[?k] == variables.before[?k])
    reason: Forbidden
    message: An agent may not change a NodeInventory's labels, annotations or finalizers. Use another credential.
{{- end }}
