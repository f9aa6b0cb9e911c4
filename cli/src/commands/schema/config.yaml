# JSON Schema, less what `complete` in mod.rs adds.
$schema: https://json-schema.org/draft/2020-12/schema
title: longrun.yaml
properties:
  data_dir: { type: string, description: Where embedded data is kept. By default ./.longrun. }
  database_url: { type: string, description: "postgres://… or sqlite:PATH." }
  redis_url: { type: string, description: For live events between processes. }
  amqp_url: { type: string, description: "RabbitMQ, for waking workers." }
  blob_url: { type: string, description: "The object store: file:///PATH or s3://BUCKET/PREFIX." }
  listen: { type: string, description: "HOST:PORT, where the role commands listen." }
  server: { type: string, description: The API that client commands use. }
  token: { type: string, description: A key or OIDC token for that API. }
  tenant: { type: string, description: The tenant that client commands concern. }
  as_user: { type: string, description: The end user that client commands act for. }
  ca_file: { type: string, description: PEM certificates that client commands trust. }
  client_cert_file: { type: string, description: The certificate that they show. }
  client_key_file: { type: string, description: Its private key. }
  allow_anonymous: { type: boolean, description: Lets the API listen beyond loopback without a login. }
  default_model: { type: string, description: The provider/model that an agent's default means. }
  providers: { additionalProperties: { $ref: "#/$defs/provider" }, description: "Providers of models, by name." }
  mcp: { additionalProperties: { $ref: "#/$defs/mcp" }, description: "MCP servers, by name." }
  extensions: { additionalProperties: { $ref: "#/$defs/extension" }, description: "Extensions, by name." }
  models: { additionalProperties: { $ref: "#/$defs/model" }, description: "Facts about models, by provider/model." }
  tenants: { additionalProperties: { $ref: "#/$defs/tenant" }, description: "Grants and limits, by tenant or * for all others." }
  channels: { additionalProperties: { $ref: "#/$defs/channel" }, description: Chat services from which people talk to an agent. }
  secret_key: { $ref: "#/$defs/source", description: Encrypts runs' secrets. }
  oidc:
    required: [issuer, audience]
    properties:
      issuer: { type: string }
      audience: { type: string }
      jwks_url: { type: string }
      refresh: { $ref: "#/$defs/duration" }
      tenant: { type: string }
      tenant_claim: { type: string }
      subject_claim: { type: string }
      groups_claim: { type: string }
      roles: { additionalProperties: { enum: [viewer, runner, admin, operator] }, description: By group. }
      end_users: { type: boolean }
  tls:
    required: [cert_file, key_file]
    properties:
      cert_file: { type: string }
      key_file: { type: string }
      client_ca_file: { type: string, description: Asks clients for a certificate. }
  database:
    properties:
      max_connections: { type: integer, minimum: 0 }
  bus:
    properties:
      namespace: { type: string, description: Prefixes keys and queues. }
      stream_ttl: { $ref: "#/$defs/duration" }
      ca_file: { type: string }
  control:
    properties:
      max_queued: { type: integer, minimum: 0, description: Queued runs beyond which admission is refused. }
  api:
    properties:
      watch_poll: { $ref: "#/$defs/duration" }
      cors_origins: { items: { type: string } }
      max_upload: { $ref: "#/$defs/size" }
      upload_space: { $ref: "#/$defs/size" }
  worker:
    properties:
      slots: { type: integer, minimum: 0, description: Runs that a worker drives at once. }
      queue: { type: string }
      lease: { $ref: "#/$defs/duration", description: The silence after which its runs are taken. }
      heartbeat: { $ref: "#/$defs/duration", description: Three must fit in the lease. }
      grace: { $ref: "#/$defs/duration", description: For calls in flight at shutdown. }
  scheduler:
    properties:
      stop_grace: { $ref: "#/$defs/duration" }
  deliveries:
    properties:
      webhooks: { additionalProperties: { $ref: "#/$defs/webhook" } }
      exchange: { type: string }
      allow_hosts: { items: { type: string } }
      allow_networks: { items: { type: string } }
      retry_delays: { items: { $ref: "#/$defs/duration" } }
      timeout: { $ref: "#/$defs/duration" }
  retention:
    properties:
      idempotency_keys: { $ref: "#/$defs/duration" }
      deliveries: { $ref: "#/$defs/duration" }
      unused_files: { $ref: "#/$defs/duration" }
      audit: { $ref: "#/$defs/duration" }
  sandbox:
    properties:
      url: { type: string, description: A pool of sandboxes. By default commands run here. }
      token: { $ref: "#/$defs/source" }
      ca_file: { type: string }
      cache_dir: { type: string }
      cache_size: { $ref: "#/$defs/size" }
      cache_ttl: { $ref: "#/$defs/duration" }
      max_calls: { type: integer, minimum: 0 }
      uid: { type: integer, minimum: 0 }
      bubblewrap: { type: string }
      profiles: { additionalProperties: { $ref: "#/$defs/profile" } }
  web_fetch:
    properties:
      allow_hosts: { items: { type: string } }
      allow_networks: { items: { type: string } }
$defs:
  duration: { type: string, pattern: "^ *[0-9].*[A-Za-zµ] *$", examples: [30s, 5m, 2h] }
  size: { type: [string, integer], minimum: 0, examples: [512MiB] }
  source:
    description: "Text, or where to read it."
    type: [string, integer, boolean, object]
    if: { type: object }
    then: { oneOf: [{ required: [env] }, { required: [file] }] }
    properties:
      env: { type: string }
      file: { type: string }
      prefix: { type: string }
  provider:
    properties:
      kind: { enum: [openai, anthropic, replay] }
      base_url: { type: string }
      api_key_env: { type: string }
      api_key_file: { type: string }
      headers: { additionalProperties: { $ref: "#/$defs/source" } }
      idle_timeout: { $ref: "#/$defs/duration" }
      default_model: { type: string }
      dialect: { enum: [generic, openai, deepseek, gemini, alternating] }
      recording: { type: string, description: For the kind replay. }
      limits:
        properties:
          concurrency: { type: integer, minimum: 0 }
          requests_per_minute: { type: integer, minimum: 0 }
          tokens_per_minute: { type: integer, minimum: 0 }
  mcp:
    description: It has a url or a command.
    properties:
      url: { type: string }
      headers: { additionalProperties: { $ref: "#/$defs/source" } }
      run_headers: { additionalProperties: { $ref: "#/$defs/run_header" } }
      command: { items: { type: string } }
      env: { additionalProperties: { $ref: "#/$defs/source" } }
      cwd: { type: string }
      timeout: { $ref: "#/$defs/duration" }
      connect_timeout: { $ref: "#/$defs/duration" }
  run_header:
    required: [secret]
    properties:
      secret: { type: string, description: The name of one of the run's secrets. }
      prefix: { type: string }
  extension:
    properties:
      url: { type: string }
      headers: { additionalProperties: { $ref: "#/$defs/source" } }
      timeout: { $ref: "#/$defs/duration" }
      rail_timeout: { $ref: "#/$defs/duration" }
      connect_timeout: { $ref: "#/$defs/duration" }
      ca_file: { type: string }
  model:
    properties:
      window: { type: integer, minimum: 0, description: In tokens. }
      price:
        description: For a million tokens.
        required: [input, output]
        properties:
          input: { type: number }
          output: { type: number }
          cache_read: { type: number }
          cache_write: { type: number }
  tenant:
    properties:
      weight: { type: integer, minimum: 0 }
      providers: { items: { type: string } }
      servers: { items: { type: string } }
      queues: { items: { type: string } }
      sandboxes: { items: { type: string } }
      max_running: { type: integer, minimum: 0 }
      max_queued: { type: integer, minimum: 0 }
      runs_per_minute: { type: integer, minimum: 0 }
      budget:
        required: [per]
        properties:
          tokens: { type: integer, minimum: 0 }
          cost: { type: number }
          per: { enum: [day, week, month] }
  channel:
    required: [kind, agent, secret]
    properties:
      kind: { enum: [slack, webhook] }
      tenant: { type: string }
      agent: { type: string }
      secret: { $ref: "#/$defs/source" }
      token: { $ref: "#/$defs/source" }
      base_url: { type: string }
      url: { $ref: "#/$defs/source" }
      allow: { items: { type: string } }
      approvers: { items: { type: string } }
      groups: { additionalProperties: { items: { type: string } } }
  webhook:
    required: [url, secret]
    properties:
      url: { $ref: "#/$defs/source" }
      secret: { $ref: "#/$defs/source" }
  profile:
    properties:
      url: { type: string }
      rootfs: { type: string }
      mounts: { items: { type: string } }
      env: { additionalProperties: { type: string } }
      network: { type: boolean }
      memory: { $ref: "#/$defs/size" }
      processes: { type: integer, minimum: 0 }
      disk: { $ref: "#/$defs/size" }
      max_bytes: { $ref: "#/$defs/size" }
      max_files: { type: integer, minimum: 0 }
      user_namespaces: { type: boolean }
      unconfined: { type: boolean }
