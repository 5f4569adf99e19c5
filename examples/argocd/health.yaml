# Argo CD's health check for a NodePolicy, as a patch of the ConfigMap argocd-cm.
data:
  resource.customizations.health.nodeward.dev_NodePolicy: |
    -- The chart's CRD has a status only while the publisher is on.
    if obj.status == nil then
      return {status = "Healthy", message = "No status is published."}
    end
    if obj.status.observedGeneration == obj.metadata.generation then
      local health = {Ready = "Healthy", Reconciling = "Progressing", Stalled = "Degraded"}
      for _, condition in ipairs(obj.status.conditions or {}) do
        if condition.status == "True" and health[condition.type] ~= nil then
          return {status = health[condition.type], message = condition.message}
        end
      end
    end
    return {status = "Progressing", message = "Waiting for the publisher to report on this generation."}
