{{/* What the schema cannot say, or cannot say clearly. All problems are reported at once. */}}
{{- define "longrun.check" -}}
{{- $problems := list -}}
{{- range list "Stores" "Config" "Pods" "Scaling" "Network" "Sandbox" "Room" -}}
  {{- range include (print "longrun.check" .) $ | splitList "\n" -}}
    {{- with trim . }}{{ $problems = append $problems . }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- with $problems -}}
  {{- fail (printf "\n\nThe values cannot work:\n- %s" (uniq . | join "\n- ")) -}}
{{- end -}}
{{- end }}

{{/* Each of these prints a line for each problem. */}}
{{- define "longrun.checkStores" -}}
{{ $v := .Values }}
{{ $s3 := or $v.s3.url $v.s3.region $v.s3.endpoint $v.s3.credentialsSecret.name }}
{{ if $v.trial.enabled }}
  {{ range $key, $value := dict "postgres" $v.postgres.urlSecret.name "redis" $v.redis.urlSecret.name "rabbitmq" $v.rabbitmq.urlSecret.name "s3" $s3 }}
    {{ if $value }} {{ $key }} is set, but a trial brings its own; remove it, or trial.enabled {{ end }}
  {{ end }}
  {{ if and $v.startPaused .Release.IsInstall }}
    startPaused needs a database from before the release; install the trial first, and set it in an upgrade
  {{ end }}
{{ else }}
  {{ if not $v.postgres.urlSecret.name }}
    there is no database; set postgres.urlSecret.name to a Secret with its URL, or trial.enabled=true
  {{ end }}
  {{ if and $s3 (not $v.s3.url) }} s3.url is missing; write s3://BUCKET or s3://BUCKET/PREFIX {{ end }}
{{ end }}
{{- end }}

{{- define "longrun.checkConfig" -}}
{{ $configs := dict "config" .Values.config "workerDefaults.config" .Values.workerDefaults.config }}
{{ range $name, $pool := .Values.workers }}
  {{ $_ := set $configs (printf "workers.%s.config" $name) ($pool | default dict).config }}
{{ end }}
{{ $elsewhere := dict
  "database_url" "postgres.urlSecret" "redis_url" "redis.urlSecret" "amqp_url" "rabbitmq.urlSecret" "blob_url" "s3.url"
  "secret_key" "encryption.keySecret" "listen" "api.service.port"
}}
{{ range $path, $config := $configs }}
  {{ range $key, $value := $config }}
    {{ with get $elsewhere $key }} {{ $path }}.{{ $key }} is the chart's to set; use {{ . }} {{ end }}
    {{ if has $key (list "server" "token" "tenant" "as_user") }}
      {{ $path }}.{{ $key }} is for clients, and would misdirect the hooks; remove it
    {{ end }}
  {{ end }}
  {{ range $key, $instead := dict "queue" "queue" "slots" "slots" "grace" "graceSeconds" }}
    {{ if hasKey (($config | default dict).worker | default dict) $key }}
      {{ $path }}.worker.{{ $key }} is the chart's to set; use workers.NAME.{{ $instead }}
    {{ end }}
  {{ end }}
{{ end }}
{{ range $path, $config := omit $configs "config" }}
  {{ range $key := list "tls" "oidc" "allow_anonymous" }}
    {{ if hasKey ($config | default dict) $key }} {{ $path }}.{{ $key }} concerns only the API; use config.{{ $key }} {{ end }}
  {{ end }}
{{ end }}
{{ with .Values.config.tls }}
  {{ if or .cert_file .key_file (not $.Values.api.tlsSecret.name) }}
    config.tls may have only client_ca_file; the certificate comes from api.tlsSecret
  {{ end }}
{{ end }}
{{ range $kind := list "agents" "schedules" }}
  {{ $keys := dict }}
  {{ range $key, $entry := get $.Values $kind | default dict }}
    {{ if kindIs "map" $entry }}
      {{ $name := printf "%v of the tenant %v" ($entry.name | default $key) ($entry.tenant | default "default") }}
      {{ with get $keys $name }} {{ $kind }}.{{ . }} and {{ $kind }}.{{ $key }} are both {{ $name }}; rename one {{ end }}
      {{ $_ := set $keys $name $key }}
    {{ end }}
  {{ end }}
{{ end }}
{{- end }}

{{- define "longrun.checkPods" -}}
{{ $elsewhere := dict
  "LONGRUN_CONFIG" "config" "LONGRUN_QUEUE" "workers.NAME.queue" "LONGRUN_DATABASE_URL" "postgres.urlSecret"
  "LONGRUN_ALLOW_ANONYMOUS" "config.allow_anonymous" "LONGRUN_LISTEN" "api.service.port"
}}
{{ $jobs := include "longrun.component" (list . "jobs" .Values.jobs) | fromJson }}
{{ range $it := append (include "longrun.nodes" . | fromJsonArray) $jobs }}
  {{ range $variable := $it.pod.env }}
    {{ with get $elsewhere $variable.name }} pod.env may not have {{ $variable.name }}; use {{ . }} {{ end }}
    {{ if has $variable.name (list "LONGRUN_SERVER" "LONGRUN_TOKEN" "LONGRUN_TENANT" "LONGRUN_AS_USER") }}
      pod.env: {{ $variable.name }} is for clients, and would misdirect the hooks; remove it
    {{ end }}
  {{ end }}
  {{ range $it.pod.volumes }}
    {{ if has .name (list "config" "tmp" "tls" "sandbox-ca") }} pod.volumes: the chart has a volume named {{ .name }}; rename yours {{ end }}
  {{ end }}
{{ end }}
{{ range $name, $value := .Values.otel.resourceAttributes }}
  {{ if contains "," $value }} otel.resourceAttributes.{{ $name }} has a comma, which would start another attribute {{ end }}
{{ end }}
{{- end }}

{{- define "longrun.checkScaling" -}}
{{ $scaled := dict }}
{{ range $it := include "longrun.nodes" . | fromJsonArray }}
  {{ $path := ternary (print "workers." $it.pool) $it.name (eq $it.role "worker") }}
  {{ $scaling := $it.autoscaling }}
  {{ if and (ne $scaling.by "none") (gt (int $scaling.minReplicas) (int $scaling.maxReplicas)) }}
    {{ $path }}.autoscaling.minReplicas ({{ $scaling.minReplicas }}) is above maxReplicas ({{ $scaling.maxReplicas }})
  {{ end }}
  {{ if eq $scaling.by "cpu" }}
    {{ if not $scaling.minReplicas }} {{ $path }}.autoscaling.minReplicas may be 0 only with `by: queue` {{ end }}
    {{ if not (dig "resources" "requests" "cpu" "" $it) }} {{ $path }} scales by CPU, and so needs resources.requests.cpu {{ end }}
  {{ else if eq $scaling.by "queue" }}
    {{ if not $.Values.keda.prometheusUrl }} {{ $path }} scales by its queue, and so needs keda.prometheusUrl {{ end }}
    {{ if not (or $.Values.serviceMonitor.enabled $.Values.keda.metricLabels) }}
      {{ $path }} scales by its queue; set serviceMonitor.enabled, or keda.metricLabels if you scrape in another way
    {{ end }}
    {{ with get $scaled $it.queue }}
      {{ . }} and {{ $path }} would each scale for all of the queue {{ $it.queue }}; give one a fixed size
    {{ end }}
    {{ $_ := set $scaled $it.queue $path }}
  {{ end }}
{{ end }}
{{- end }}

{{- define "longrun.checkNetwork" -}}
{{ $v := .Values }}
{{ if and $v.ingress.enabled (not $v.ingress.host) }} ingress.host is missing {{ end }}
{{ range $key, $route := pick $v "httpRoute" "grpcRoute" }}
  {{ if and $route.enabled (not $route.parentRefs) }} {{ $key }}.parentRefs is empty; name a Gateway {{ end }}
{{ end }}
{{ if and $v.httpRoute.enabled $v.grpcRoute.enabled (deepEqual $v.httpRoute.parentRefs $v.grpcRoute.parentRefs) }}
  {{ $shared := not (and $v.httpRoute.hostnames $v.grpcRoute.hostnames) }}
  {{ range $v.httpRoute.hostnames }}{{ $shared = or $shared (has . $v.grpcRoute.hostnames) }}{{ end }}
  {{ if $shared }} a Gateway takes only one of httpRoute and grpcRoute for a host name; keep httpRoute, which carries gRPC too {{ end }}
{{ end }}
{{ if and $v.networkPolicy.enabled $v.serviceMonitor.enabled $v.networkPolicy.apiFrom (not $v.networkPolicy.metricsFrom) }}
  networkPolicy.apiFrom closes the port that has the API's metrics; name Prometheus in networkPolicy.metricsFrom
{{ end }}
{{ if and $v.serviceAccount.name $v.serviceAccount.annotations }}
  serviceAccount.annotations is for the account that the chart makes; remove it, or serviceAccount.name
{{ end }}
{{- end }}

{{- define "longrun.checkSandbox" -}}
{{ $v := .Values }}
{{ $own := $v.sandbox }}
{{ if $own.enabled }}
  {{ if not $v.trial.enabled }}
    {{ if not $own.tokenSecret.name }} sandbox.tokenSecret.name is missing; name a Secret with a token, as from `openssl rand -hex 32` {{ end }}
    {{ if not $v.s3.url }} the sandbox pool needs s3.url, where workers keep threads' files {{ end }}
  {{ end }}
  {{ if not $own.runtimeClassName }}
    {{ if eq $own.security "privileged" }}
      sandbox.security: privileged would open the machine to the pool; set sandbox.runtimeClassName to one that gives a pod its own kernel
    {{ else if eq $own.security "restricted" }}
      sandbox.security: restricted keeps bubblewrap from working under the usual runtime; set sandbox.runtimeClassName, or use userNamespace
    {{ end }}
  {{ end }}
  {{ range $key, $instead := dict "url" "sandbox.enabled: false for a pool of your own" "token" "sandbox.tokenSecret" "ca_file" "sandbox.tlsSecret" }}
    {{ if hasKey ($v.config.sandbox | default dict) $key }} config.sandbox.{{ $key }} is the chart's to set; use {{ $instead }} {{ end }}
  {{ end }}
  {{ $pools := dict "workerDefaults" $v.workerDefaults }}
  {{ range $name, $pool := $v.workers }}{{ $_ := set $pools (print "workers." $name) ($pool | default dict) }}{{ end }}
  {{ range $path, $pool := $pools }}
    {{ if hasKey ($pool.config | default dict) "sandbox" }} {{ $path }}.config.sandbox would not reach the sandbox pool; use config.sandbox {{ end }}
  {{ end }}
  {{ range include "longrun.nodes" . | fromJsonArray }}
    {{ range .pod.env }}
      {{ if has .name (list "LONGRUN_SANDBOX_URL" "LONGRUN_SANDBOX_TOKEN") }} pod.env may not have {{ .name }}, which sandbox.enabled sets {{ end }}
    {{ end }}
  {{ end }}
  {{ if not $v.networkPolicy.enabled }}
    {{ if $own.egress }} sandbox.egress limits nothing without networkPolicy.enabled {{ end }}
  {{ else if and $v.serviceMonitor.enabled (not $v.networkPolicy.metricsFrom) }}
    only workers may reach the sandbox pool; name Prometheus in networkPolicy.metricsFrom
  {{ end }}
{{ end }}
{{- end }}

{{/* A pod that fills its /tmp is evicted. */}}
{{- define "longrun.checkRoom" -}}
{{ range $it := include "longrun.nodes" . | fromJsonArray }}
  {{ $needs := dict }}
  {{ if eq $it.role "api" }}
    {{ $needs = dict "api.upload_space" (dig "api" "upload_space" "4GiB" $it.config) }}
  {{ else if and $it.tmpSize (not $it.callsSandbox) (not $it.config.sandbox.cache_dir) }}
    {{ $needs = dict "sandbox.cache_size" $it.config.sandbox.cache_size }}
  {{ end }}
  {{ range $key, $size := $needs }}
    {{ if ge (include "longrun.bytes" $size | int64) (include "longrun.bytes" $it.tmpSize | int64) }}
      {{ ternary (print "workers." $it.pool) $it.name (eq $it.role "worker") }}.tmpSize ({{ $it.tmpSize }}) must be above config.{{ $key }} ({{ toJson $size | trimAll "\"" }})
    {{ end }}
  {{ end }}
{{ end }}
{{- end }}
