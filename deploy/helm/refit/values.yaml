# Build the image with deploy/Dockerfile, and push it where your cluster can pull it.
image:
  repository: refit
  tag: ""          # default: the chart's appVersion
  digest: ""       # sha256:..., in place of the tag
  pullPolicy: IfNotPresent
  pullSecrets: []  # names

# The chart runs neither PostgreSQL nor NATS. These Secrets must exist.
database:
  existingSecret: refit-database
  urlKey: url
  caKey: ""        # the key of the server's authority, if the system's do not cover it
nats:
  existingSecret: refit-nats
  urlKey: url
  credsKey: ""     # these four name keys of the same Secret, if you use them
  caKey: ""
  certKey: ""
  keyKey: ""
  replicas: 1      # of each stream; 3 on a NATS cluster

# The addresses that Checks may call. Workers and schedulers get the whole Secret in /etc/refit/endpoints,
# so the list can name the Secret's other keys as files, as in "tokenFile: metrics-token".
endpoints:
  existingSecret: ""
  listKey: endpoints.yaml

scheduler:
  replicas: 2
  allowOverride: false
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}

# One entry for each Source, under the Source's name. Each may set any field of workerDefaults.
workers: {}
#  hub:
#    driver: capi                # the hub is this cluster: the chart gives it that driver's role
#  eu:
#    kubeconfigSecret: eu-hub    # the hub is elsewhere: a Secret whose key "kubeconfig" has its context

workerDefaults:
  driver: ""
  kubeconfigSecret: ""
  secretNamespaces: []           # the only ones in which a role's rules for Secrets, ConfigMaps and patching Apps hold
  templateResources: []          # Cluster API templates that it may clone, beside those in rbac/capi.yaml
  replicas: 2
  capacity: 1000
  image: ""                      # another image, such as one with programs for the command driver
  extraArgs: []
  extraEnv: []
  serviceAccountAnnotations: {}
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}

# The dashboard and the HTTP API. With none of accessSecret, tokenSecret and proxyAuthenticates,
# only kubectl port-forward reaches them.
web:
  enabled: true
  replicas: 1
  accessSecret: ""               # a Secret whose key "access.yaml" is the access file; it may name the other keys as files
  kubeconfigSecret: ""           # lets plan, drift and check through --server read the hubs
  tokenSecret: ""                # a Secret whose key "token" has at least 16 characters
  proxyAuthenticates: false
  hosts: []                      # names that it is reached by, beside its Service's
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}

# Needs one of those three.
ingress:
  enabled: false
  host: ""                       # such as refit.example
  className: ""
  tlsSecret: ""                  # leave it out if TLS ends in front of the Ingress
  annotations: {}

publicURL: ""                    # for sign-in, and for links in messages; default: https:// and the Ingress's host

# Lets nothing in but requests to the dashboard and for the metrics.
networkPolicy:
  enabled: false
  webFrom: []                    # peers, as in a NetworkPolicy; default: anyone
  metricsFrom: []

migrations:
  enabled: true                  # as a hook, before each install and upgrade

# These two need the Prometheus Operator.
monitoring:
  podMonitor: false
  alerts: false
  labels: {}

logLevel: info
podAnnotations: {}
podLabels: {}
priorityClassName: ""
affinity: {}
extraVolumes: []
extraVolumeMounts: []
nodeSelector: {}
tolerations: []
# The restricted Pod Security level. On OpenShift, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
