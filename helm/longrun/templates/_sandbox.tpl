{{/*
The sandbox pool runs what models write. So it is not made by "longrun.component": it takes only what is named here,
and whatever is added to the shared values stays out of it.
*/}}
{{- define "longrun.sandbox" -}}
{{- $own := deepCopy .Values.sandbox -}}
{{- $config := dict "sandbox" (deepCopy (.Values.config.sandbox | default dict)) "worker" (dict "grace" (printf "%ds" (int $own.graceSeconds))) -}}
{{- if $own.tlsSecret.name -}}
  {{- $_ := set $own "tls" true -}}
  {{- $_ = set $config "tls" (dict "cert_file" "/etc/longrun-tls/tls.crt" "key_file" "/etc/longrun-tls/tls.key") -}}
{{- end -}}
{{- /* Not labels or annotations either, by which webhooks inject secrets and cloud identities. */ -}}
{{- $shared := pick .Values.pod "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" "affinity" "topologySpreadConstraints" "securityContext" | deepCopy -}}
{{- if ne $own.security "restricted" -}}
  {{- /* The runtimes' default profiles forbid making namespaces and mounting in them. */ -}}
  {{- $open := dict "seccompProfile" (dict "type" "Unconfined") "appArmorProfile" (dict "type" "Unconfined") -}}
  {{- $_ := set $shared "securityContext" (merge $open (omit ($shared.securityContext | default dict) "seccompProfile" "appArmorProfile")) -}}
{{- end -}}
{{- $_ := set $own "pod" (include "longrun.mergePods" (list $shared $own.pod) | fromJson) -}}
{{- $_ = set $own "image" (include "longrun.mergeImages" (list .Values.image $own.image) | fromJson) -}}
{{- $_ = set $own "config" $config -}}
{{- $_ = set $own "terminationSeconds" (add $own.graceSeconds 15) -}}
{{- include "longrun.fitCache" $own -}}
{{ merge (dict "name" "sandbox" "role" "sandbox" "port" "sandbox" "autoscaling" (dict "by" "none")) $own | toJson }}
{{- end }}

{{/* Changes a component, so that its cache of threads' files takes half of /tmp unless its config says otherwise. */}}
{{- define "longrun.fitCache" -}}
{{- $section := .config.sandbox | default dict -}}
{{- if not (or (hasKey $section "cache_size") $section.cache_dir) -}}
  {{- $half := printf "%dKiB" (div (include "longrun.bytes" .tmpSize) 2048) -}}
  {{- $_ := set .config "sandbox" (set $section "cache_size" $half) -}}
{{- end -}}
{{- end }}

{{/* A size as Kubernetes or longrun.yaml writes it. What is neither gives 0, and is left for Longrun to refuse. */}}
{{- define "longrun.bytes" -}}
{{- $text := ternary . (toJson .) (kindIs "string" .) | lower | nospace | trimSuffix "b" -}}
{{- $number := regexFind "^[0-9.]*" $text -}}
{{- $units := dict "" 1 "k" 1e3 "m" 1e6 "g" 1e9 "t" 1e12 "ki" 1024 "mi" 1048576 "gi" 1073741824 "ti" 1099511627776 -}}
{{ mulf (float64 $number) (get $units (trimPrefix $number $text) | default 0) | int64 }}
{{- end }}

{{/* For the pool, and for those who call it. */}}
{{- define "longrun.sandboxTokenEnv" -}}
{{- $secret := .Values.sandbox.tokenSecret -}}
{{- if not $secret.name }}{{ $secret = dict "name" (include "longrun.name" (list . "trial")) "key" "sandbox-token" }}{{ end -}}
{{ include "longrun.fromSecret" (list "LONGRUN_SANDBOX_TOKEN" $secret.name $secret.key) }}
{{- end }}

{{- define "longrun.sandboxUrl" -}}
{{ if .Values.sandbox.tlsSecret.name }}https{{ else }}http{{ end }}://{{ include "longrun.host" (list . "sandbox") }}:7470
{{- end }}
