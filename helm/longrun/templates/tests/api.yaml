{{- /* A call through the Service. Handing a new key to the next command takes a shell. */}}
{{- $api := include "longrun.api" . | fromJson }}
{{- $it := include "longrun.component" (list . "test-api" .Values.jobs) | fromJson }}
{{- $_ := set $it "configMap" "api" }}
{{- $flags := list (print "--server=" (include "longrun.apiUrl" .)) }}
{{- if $api.tls }}
  {{- $_ = set $it "tls" true }}
  {{- $flags = append $flags "--ca-file=/etc/longrun-tls/ca.crt" }}
  {{- if $api.config.tls.client_ca_file }}
    {{- $flags = concat $flags (list "--client-cert-file=/etc/longrun-tls/tls.crt" "--client-key-file=/etc/longrun-tls/tls.key") }}
  {{- end }}
{{- end }}
{{- if and .Values.config.allow_anonymous (not .Values.config.oidc) }}
{{- /* Making a key would end anonymous access. */}}
{{ include "longrun.testPod" (list . $it (concat (list "call" "whoami") $flags)) }}
{{- else }}
{{- $script := .Files.Get "files/call-api.sh" | replace "$" "$$" }}
{{ include "longrun.testPod" (list . $it (concat (list "call" "-c" $script "call-api") $flags)) }}
      command: [/bin/sh]
{{- end }}
