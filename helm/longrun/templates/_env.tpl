{{/* Takes (list VARIABLE SECRET KEY), and gives nothing without a secret. */}}
{{- define "longrun.fromSecret" -}}
{{- if index . 1 }}
- name: {{ first . }}
  valueFrom:
    secretKeyRef: { name: {{ index . 1 | quote }}, key: {{ last . | quote }} }
{{- end }}
{{- end }}

{{/* Takes (list VARIABLE TEXT), and gives nothing for no text. Kubernetes reads $(NAME) and $$ in a value. */}}
{{- define "longrun.fromText" -}}
{{- with last . }}
- { name: {{ first $ }}, value: {{ replace "$" "$$" . | toJson }} }
{{- end }}
{{- end }}

{{- define "longrun.storesEnv" -}}
{{- $v := .Values -}}
{{- if $v.trial.enabled -}}
  {{- $secret := include "longrun.name" (list . "trial") -}}
  {{- $v = dict
    "postgres" (dict "urlSecret" (dict "name" $secret "key" "postgres-url"))
    "redis" (dict "urlSecret" (dict "name" $secret "key" "redis-url"))
    "rabbitmq" (dict "urlSecret" (dict "name" $secret "key" "rabbitmq-url"))
    "encryption" (ternary $v.encryption (dict "keySecret" (dict "name" $secret "key" "encryption-key")) (not (empty $v.encryption.keySecret.name)))
    "s3" (dict
      "url" "s3://longrun"
      "region" "us-east-1"
      "endpoint" (printf "http://%s:8333" (include "longrun.host" (list . "s3")))
      "credentialsSecret" (dict "name" $secret "idKey" "s3-user" "secretKey" "s3-password"))
  -}}
{{- end -}}
{{- $s3 := $v.s3 -}}
{{ include "longrun.fromSecret" (list "LONGRUN_DATABASE_URL" $v.postgres.urlSecret.name $v.postgres.urlSecret.key) }}
{{ include "longrun.fromSecret" (list "LONGRUN_REDIS_URL" $v.redis.urlSecret.name $v.redis.urlSecret.key) }}
{{ include "longrun.fromSecret" (list "LONGRUN_AMQP_URL" $v.rabbitmq.urlSecret.name $v.rabbitmq.urlSecret.key) }}
{{ include "longrun.fromSecret" (list "LONGRUN_SECRET_KEY" $v.encryption.keySecret.name $v.encryption.keySecret.key) }}
{{ include "longrun.fromText" (list "LONGRUN_BLOB_URL" $s3.url) }}
{{ include "longrun.fromText" (list "AWS_REGION" $s3.region) }}
{{ include "longrun.fromText" (list "AWS_ENDPOINT" $s3.endpoint) }}
{{ include "longrun.fromText" (list "AWS_ALLOW_HTTP" (ternary "true" "" (hasPrefix "http://" $s3.endpoint))) }}
{{ include "longrun.fromSecret" (list "AWS_ACCESS_KEY_ID" $s3.credentialsSecret.name $s3.credentialsSecret.idKey) }}
{{ include "longrun.fromSecret" (list "AWS_SECRET_ACCESS_KEY" $s3.credentialsSecret.name $s3.credentialsSecret.secretKey) }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "longrun.otelEnv" -}}
{{- $ := first . -}}
{{- $otel := $.Values.otel -}}
{{- $attributes := dict
  "service.instance.id" "$(LONGRUN_POD_NAME)"
  "k8s.pod.name" "$(LONGRUN_POD_NAME)"
  "k8s.namespace.name" $.Release.Namespace
  "k8s.deployment.name" (include "longrun.name" (list $ (last .).name))
-}}
{{- range $name, $value := $otel.resourceAttributes -}}
  {{- $_ := set $attributes $name (replace "$" "$$" $value) -}}
{{- end -}}
{{- $pairs := list -}}
{{- range $name, $value := $attributes -}}
  {{- $pairs = append $pairs (printf "%s=%s" $name $value) -}}
{{- end -}}
- { name: LONGRUN_POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
- { name: LONGRUN_HOST_IP, valueFrom: { fieldRef: { fieldPath: status.hostIP } } }
- { name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ replace "$" "$$" $otel.endpoint | replace "$$(HOST_IP)" "$(LONGRUN_HOST_IP)" | toJson }} }
- { name: OTEL_EXPORTER_OTLP_PROTOCOL, value: {{ toJson $otel.protocol }} }
- { name: OTEL_RESOURCE_ATTRIBUTES, value: {{ join "," $pairs | toJson }} }
- { name: OTEL_TRACES_SAMPLER, value: parentbased_traceidratio }
- { name: OTEL_TRACES_SAMPLER_ARG, value: {{ quote $otel.sampleRatio }} }
- { name: OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT, value: {{ quote $otel.captureContent }} }
{{ include "longrun.fromSecret" (list "OTEL_EXPORTER_OTLP_HEADERS" $otel.headersSecret.name $otel.headersSecret.key) }}
{{- end }}

{{/* What the chart sets for a container. Takes (list $ COMPONENT). */}}
{{- define "longrun.ownEnv" -}}
{{- $ := first . -}}
- { name: LONGRUN_CONFIG, value: /etc/longrun/longrun.yaml }
{{ include "longrun.fromText" (list "LONGRUN_LOG_FORMAT" $.Values.log.format) }}
{{ include "longrun.fromText" (list "LONGRUN_LOG" $.Values.log.filter) }}
{{- $it := last . }}
{{- if $it.port }}
- { name: LONGRUN_LISTEN, value: "0.0.0.0:7470" }
{{- end }}
{{- if eq $it.name "sandbox" }}
{{ include "longrun.sandboxTokenEnv" $ }}
{{- else }}
{{ include "longrun.storesEnv" $ }}
{{ if and $it.port $.Values.otel.endpoint }}{{ include "longrun.otelEnv" . }}{{ end }}
{{- end }}
{{- if $it.callsSandbox }}
{{ include "longrun.fromText" (list "LONGRUN_SANDBOX_URL" (include "longrun.sandboxUrl" $)) }}
{{ include "longrun.sandboxTokenEnv" $ }}
{{- end }}
{{- end }}

{{/* The same, and then `pod.env`. Only the last of a name is kept: server-side apply refuses two. */}}
{{- define "longrun.env" -}}
{{- $kept := list -}}
{{- $seen := dict -}}
{{- range concat (include "longrun.ownEnv" . | fromYamlArray) (last .).pod.env | reverse -}}
  {{- if not (hasKey $seen .name) -}}
    {{- $_ := set $seen .name true -}}
    {{- $kept = prepend $kept . -}}
  {{- end -}}
{{- end -}}
{{ include "longrun.items" $kept }}
{{- end }}
