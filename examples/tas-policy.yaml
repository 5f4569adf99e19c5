# With sources.tas on, a node whose load is above 8 labels itself overloaded=violating,
# and one above 4 gets telemetry.aware.scheduling.overloaded/load=high.
apiVersion: telemetry.intel.com/v1alpha1
kind: TASPolicy
metadata:
  name: overloaded
  namespace: default
spec:
  strategies:
    deschedule:
      rules:
        - {metricname: load1, operator: GreaterThan, target: 8}
    labeling:
      rules:
        - {metricname: load1, operator: GreaterThan, target: 4, labels: [load=high]}
