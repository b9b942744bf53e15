image:
  # No image is published: build one from the Dockerfile, and name it here.
  repository: evenkeel
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# One leads, and the others stand by.
replicas: 2
# Above 1, a StatefulSet with one pod for each shard replaces the Deployment.
shards: 1

# Run only the definitions with this spec.class, beside the engines of other classes.
class: ""

# The spec of each definition, by its name. With any here, the engine runs these and not the cluster's Reconciler objects.
definitions: {}

# Watch only these namespaces, on Roles alone. Needs `definitions`.
watchNamespaces: []
requireServiceAccount: false
# The brake of each definition that has none of its own, as in {maxDeletes: 30%, atLeast: 10, window: 10m}.
defaultBrake: {}
logFormat: json
extraArgs: []

crd:
  # Only one release in a cluster can own the CRDs, so turn this off in the others.
  install: true

rbac:
  # Rights beyond the base, as `evenkeel rbac` prints them. A ClusterRole that it prints also joins by its label.
  rules: []

serviceAccount:
  annotations: {}

resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}

podAnnotations: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""

monitoring:
  # These two need the CRDs of the Prometheus operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap with a Grafana dashboard, labelled grafana_dashboard: "1".
  dashboard: false
  # More labels for all three, for the selectors of Prometheus and Grafana.
  labels: {}
