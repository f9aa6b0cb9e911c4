# Production with every optional object.
image: { repository: registry.example.com/longrun, tag: "1" }
postgres: { urlSecret: { name: database } }
redis: { urlSecret: { name: redis } }
rabbitmq: { urlSecret: { name: rabbitmq } }
s3: { url: "s3://runs/production", region: eu-west-1, credentialsSecret: { name: s3 } }
encryption: { keySecret: { name: encryption } }
startPaused: true
agents:
  teller: { model: openai/small }
  auditor: { model: openai/small, tenant: acme }
schedules:
  report: { agent: teller, input: Report., cron: "0 9 * * *" }
api:
  autoscaling: { by: cpu, behavior: { scaleDown: { stabilizationWindowSeconds: 600 } } }
  service: { port: 443 }
  tlsSecret: { name: api-tls }
workers:
  default: { autoscaling: { by: cpu }, maxUnavailable: 25% }
  batch: { slots: 10, graceSeconds: 120, autoscaling: { by: queue, minReplicas: 0, targetPercent: 75 } }
sandbox:
  enabled: true
  tokenSecret: { name: sandbox }
  tlsSecret: { name: sandbox-tls }
  runtimeClassName: gvisor
  security: restricted
  graceSeconds: 60
pod:
  labels: { team: agents }
  annotations: { example.com/owner: agents }
  imagePullSecrets: [{ name: registry }]
  nodeSelector: { kubernetes.io/os: linux }
  tolerations: [{ key: agents, operator: Exists }]
serviceAccount: { annotations: { example.com/role: longrun } }
ingress: { enabled: true, className: edge, host: longrun.example.com, tlsSecret: { name: edge-tls } }
httpRoute: { enabled: true, parentRefs: [{ name: edge }], hostnames: [web.example.com] }
grpcRoute: { enabled: true, parentRefs: [{ name: edge }], hostnames: [longrun.example.com] }
networkPolicy:
  apiFrom: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: edge } } }]
  metricsFrom: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } } }]
  egress: [{ ports: [{ port: 443 }, { port: 5432 }] }]
serviceMonitor: { enabled: true, labels: { release: monitoring } }
keda: { prometheusUrl: "http://prometheus.example.com:9090" }
otel: { endpoint: "http://collector.example.com:4317", headersSecret: { name: otel }, sampleRatio: 0.25 }
