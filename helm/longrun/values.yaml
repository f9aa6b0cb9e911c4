# docs/kubernetes.md explains these. Give `postgres.urlSecret.name`, or else `trial.enabled: true`.

# No image is published: build deploy/Dockerfile and push it.
image:
  repository: longrun
  # By default the chart's appVersion.
  tag: ""
  # sha256:…, which beats the tag.
  digest: ""
  pullPolicy: IfNotPresent

# What the names of resources start with. By default the release's name, with "longrun" in it.
fullnameOverride: ""

# Each …Secret names a Secret of yours, which must be in the namespace before the release.
postgres:
  urlSecret: { name: "", key: url }
redis:
  urlSecret: { name: "", key: url }
rabbitmq:
  urlSecret: { name: "", key: url }
s3:
  # s3://BUCKET or s3://BUCKET/PREFIX
  url: ""
  region: ""
  # For a store other than AWS.
  endpoint: ""
  # Without a name, the credentials are those of the service account or the machine.
  credentialsSecret: { name: "", idKey: AWS_ACCESS_KEY_ID, secretKey: AWS_SECRET_ACCESS_KEY }
encryption:
  # The `secret_key` for runs' secrets.
  keySecret: { name: "", key: key }

# One node each of Postgres, Redis, RabbitMQ and SeaweedFS, in place of the four above. Not for production.
trial:
  enabled: false
  # For the volumes of Postgres and SeaweedFS, which are deleted with the release.
  storage: 5Gi
  storageClassName: ""
  images:
    postgres: postgres:17
    redis: redis:8
    rabbitmq: rabbitmq:4.1
    s3: chrislusf/seaweedfs:4.18

# longrun.yaml: providers, mcp, tenants, oidc and so on.
config: {}

# Applied at each install, upgrade and rollback. Each entry is an agent file or a schedule file, as a map or as text.
# A map's `name` is by default its key, and it may have a `tenant`.
agents: {}
schedules: {}

# While true, each install and upgrade first pauses all tenants. `longrun resume --all-tenants` ends the pause.
startPaused: false

api:
  replicas: 2
  resources:
    requests: { cpu: 100m, memory: 128Mi }
    limits: { memory: 1Gi }
  # Of /tmp, which holds the uploads under way. A pod that writes more is evicted.
  tmpSize: 8Gi
  autoscaling:
    # none or cpu
    by: none
    minReplicas: 2
    maxReplicas: 10
    targetPercent: 80
    behavior: {}
  # Of the disruption budget.
  maxUnavailable: 1
  service:
    type: ClusterIP
    port: 7470
    annotations: {}
  # With tls.crt, tls.key and ca.crt. The API then speaks only TLS.
  tlsSecret: { name: "" }
  pod: {}

scheduler:
  replicas: 2
  resources:
    requests: { cpu: 50m, memory: 128Mi }
    limits: { memory: 512Mi }
  maxUnavailable: 1
  pod: {}

# Pools by name. Each takes the keys of `workerDefaults`, and a `queue`, which is by default its name.
workers:
  default: {}

workerDefaults:
  replicas: 2
  slots: 512
  # How long calls in flight may take at shutdown. The pod is given 15 s more.
  graceSeconds: 25
  resources:
    requests: { cpu: 250m, memory: 256Mi }
    limits: { memory: 2Gi }
  # Of /tmp. Without the sandbox pool, half of it caches threads' files.
  tmpSize: 16Gi
  autoscaling:
    # none, cpu, or queue (which needs `keda`)
    by: none
    minReplicas: 2
    maxReplicas: 10
    # Of the CPU request, or of the slots.
    targetPercent: 80
    behavior: {}
  maxUnavailable: 1
  # Laid over `image` and `config`, as for MCP servers that only some workers have.
  image: {}
  config: {}
  pod: {}

# The pool that runs agents' commands and file tools. Its profiles are under `config.sandbox`.
sandbox:
  enabled: false
  replicas: 2
  # What workers show to it: 16 characters or more. A trial makes its own.
  tokenSecret: { name: "", key: token }
  # With tls.crt, tls.key and ca.crt. The pool then speaks only TLS.
  tlsSecret: { name: "" }
  runtimeClassName: ""
  # What bubblewrap is given: userNamespace or, with a runtime class, privileged or restricted.
  # Only the last meets a Pod Security level other than privileged.
  security: userNamespace
  graceSeconds: 25
  resources:
    requests: { cpu: 500m, memory: 1Gi }
    limits: { memory: 8Gi }
  # Of /tmp. Half of it caches threads' files, and the rest is for those of the calls under way.
  tmpSize: 32Gi
  maxUnavailable: 1
  # Rules of a network policy. Without any, its pods reach nothing. With some, those and DNS.
  egress: []
  # Laid over `image`, as for one with more programs.
  image: {}
  # Of the shared `pod` it takes only placement, imagePullSecrets and securityContext.
  pod: {}

# Hooks and tests.
jobs:
  resources:
    requests: { cpu: 50m, memory: 64Mi }
    limits: { memory: 256Mi }
  pod: {}

# For every pod of Longrun. A role's own `pod` is laid over it, and adds to the first five lists.
pod:
  # As in any container, so Kubernetes reads $(NAME) in a value.
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []
  # With `restartPolicy: Always`, sidecars.
  initContainers: []
  imagePullSecrets: []
  annotations: {}
  labels: {}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  # By default a role's pods prefer different machines…
  affinity: {}
  # …and different zones.
  topologySpreadConstraints: []
  securityContext:
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532

serviceAccount:
  # One of yours. By default the chart makes one, with these annotations.
  name: ""
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: { name: "" }
  # ingress-nginx refuses the dots of gRPC's paths unless this is ImplementationSpecific.
  pathType: Prefix
  annotations:
    # ingress-nginx would refuse an upload over 1 MB. The API has its own limit, config.api.max_upload.
    nginx.ingress.kubernetes.io/proxy-body-size: "0"

# For a Gateway. This one carries gRPC and the HTTP routes…
httpRoute:
  enabled: false
  parentRefs: []
  hostnames: []
  annotations: {}

# …and this one only gRPC.
grpcRoute:
  enabled: false
  parentRefs: []
  hostnames: []
  annotations: {}

networkPolicy:
  enabled: true
  # Peers that may reach the API, and those that may scrape. An empty list is anyone, but nobody for the sandbox pool.
  apiFrom: []
  metricsFrom: []
  # With any rule here, pods reach only these, DNS and their own release. The sandbox pool has its own `egress`.
  egress: []

serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}

keda:
  # The Prometheus that scrapes the schedulers.
  prometheusUrl: ""
  # The labels of this release's series there. By default those that the ServiceMonitor gives.
  metricLabels: {}
  # More metadata for the trigger, such as authModes, and its authenticationRef.
  triggerMetadata: {}
  authenticationRef: {}

log:
  # json or text
  format: json
  # As in `warn,longrun_worker=debug`. By default info.
  filter: ""

otel:
  # Nothing is exported without one. In it, $(HOST_IP) is the address of the pod's machine.
  endpoint: ""
  # grpc or http/protobuf
  protocol: grpc
  headersSecret: { name: "", key: headers }
  sampleRatio: 1
  # Puts prompts and answers in spans.
  captureContent: false
  # A value may have no comma.
  resourceAttributes: {}
