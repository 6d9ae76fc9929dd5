# 1 for a single broker, 3 or 5 for a cluster, or 0 to stop. replicaCount means the same.
replicas: 1

# A secret whose key "secret" the nodes of a cluster prove to each other.
# If empty, one is made up at install and kept over upgrades. `helm template` cannot keep it.
clusterSecret: ""

image:
  # Where you pushed the image that `make image` built.
  repository: leveret
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The first administrator, who is made only on a new volume.
auth:
  username: admin
  # If empty, one is made up at install and kept over upgrades. `helm template` cannot keep it.
  password: ""
  # A secret with the keys "username" and "password", in place of those two.
  existingSecret: ""

# Keys of Leveret's configuration file, such as `max-message-size: 64MiB`.
settings: {}

# A secret whose files are imported as definitions at every start.
definitionsSecret: ""

# A kubernetes.io/tls secret. It adds AMQP on 5671 and HTTP on 15671, over TLS. Its files are in /etc/leveret-tls.
tlsSecret: ""

# More variables for the container, such as secret settings.
extraEnv: []

persistence:
  size: 8Gi
  # The cluster's default, if empty.
  storageClass: ""

service:
  type: ClusterIP
  annotations: {}

# It needs the Prometheus operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# The broker's own memory limit follows the container's.
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

# Set each to null where the platform assigns them, as OpenShift does.
podSecurityContext:
  runAsUser: 999
  runAsGroup: 999
  fsGroup: 999

podAnnotations: {}
nodeSelector: {}
tolerations: []
# In a cluster each pod needs a machine of its own, unless this has a podAntiAffinity.
affinity: {}
