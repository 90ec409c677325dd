# docs/reference/containers.md explains these.

image:
  # Where you pushed what `make image` built.
  repository: ""
  # By default the chart's version.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

database:
  # postgresql://USER:PASSWORD@HOST/DATABASE
  url: ""
bucket:
  # https://HOST/BUCKET, or with /PREFIX after it
  url: ""
  region: us-east-1
  accessKeyID: ""
  secretAccessKey: ""
# Each is made at the first install unless it is given, and is kept from then on.
apiKey: ""
clusterKey: ""
# In place of all those secrets: a Secret with CELLBRIDGE_DATABASE_URL, AWS_ACCESS_KEY_ID,
# AWS_SECRET_ACCESS_KEY, CELLBRIDGE_API_KEY and CELLBRIDGE_CLUSTER_KEY.
existingSecret: ""

replicas: 3
# A bridge sizes itself by the limits.
resources:
  requests: {cpu: "1", memory: 8Gi}
  limits: {memory: 8Gi}
# Holds the templates, and the files of the pod's sandboxes.
stateVolume:
  emptyDir: {}
# gVisor and hard disk limits need loop devices, which only a privileged pod may use.
privileged: false
# Set it if pods have IPv6 addresses.
ipv6: false

# Which of the image's templates to offer and preload. By default all are offered.
templates: []
leaseSeconds: 60
storeSeconds: 180
drainSeconds: 120
# More options for `cellbridge serve`, such as [--isolation, gvisor].
options: []
env: []

service:
  type: ClusterIP
  port: 49980
  annotations: {}

ingress:
  # The API's and the console's name. Setting it makes the Ingress.
  host: ""
  # Sandboxes' ports are at PORT-ID.DOMAIN.
  portsDomain: ""
  className: ""
  # A certificate for the host and *.DOMAIN.
  tlsSecret: ""
  # Output and files stream, and the bridge sets the limits on size and time.
  annotations:
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "86400"
    nginx.ingress.kubernetes.io/proxy-send-timeout: "86400"

# Admits only the bridge's own pods to the port for nodes.
networkPolicy: true
maxUnavailable: 1

metrics:
  # For the Prometheus operator.
  podMonitor: false
  labels: {}

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource: {name: memory, target: {type: Utilization, averageUtilization: 70}}

nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
