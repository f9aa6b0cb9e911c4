{{- if .Values.trial.enabled }}
{{- /* Postgres takes its password only once, so an upgrade must keep those that it finds. */}}
{{- $found := (lookup "v1" "Secret" .Release.Namespace (include "longrun.name" (list . "trial"))).data | default dict }}
{{- $data := dict "s3-user" "longrun" }}
{{- range list "postgres-password" "redis-password" "rabbitmq-password" "s3-password" "encryption-key" "sandbox-token" }}
  {{- $_ := set $data . (get $found . | b64dec | default (randAlphaNum 40)) }}
{{- end }}
{{- range $name, $url := dict "postgres" "postgres://longrun:%s@%s:5432/longrun" "redis" "redis://:%s@%s:6379" "rabbitmq" "amqp://longrun:%s@%s:5672" }}
  {{- $_ := set $data (print $name "-url") (printf $url (get $data (print $name "-password")) (include "longrun.host" (list $ $name))) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "longrun.metadata" (list . "trial") | nindent 2 }}
data:
  {{- range $key, $text := $data }}
  {{ $key }}: {{ b64enc $text | quote }}
  {{- end }}
{{- end }}
