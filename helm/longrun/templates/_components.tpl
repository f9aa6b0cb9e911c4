{{/*
A component is a role, a pool or a job, with the shared values laid under its own. Other templates read these and
not the raw values. A template can return only text, so they come as JSON.
*/}}

{{/* Takes (list $ NAME OWN_VALUES). */}}
{{- define "longrun.component" -}}
{{- $ := first . -}}
{{- $own := deepCopy (last .) -}}
{{- $_ := set $own "name" (index . 1) -}}
{{- $_ = set $own "image" (include "longrun.mergeImages" (list $.Values.image $own.image) | fromJson) -}}
{{- $_ = set $own "config" (mergeOverwrite (deepCopy ($.Values.config | default dict)) ($own.config | default dict)) -}}
{{- /* Without the certificate, which only the API has, the section would be a mistake. */ -}}
{{- if not $own.tls }}{{ $_ = unset $own.config "tls" }}{{ end -}}
{{- $_ = set $own "pod" (include "longrun.mergePods" (list $.Values.pod $own.pod) | fromJson) -}}
{{ toJson $own }}
{{- end }}

{{/* This and the next take (list UNDER OVER). A digest is of one image, so another repository or tag drops it. */}}
{{- define "longrun.mergeImages" -}}
{{- $under := first . | default dict -}}
{{- $over := last . | default dict -}}
{{- if or $over.repository $over.tag }}{{ $under = omit $under "digest" }}{{ end -}}
{{ mergeOverwrite (deepCopy $under) $over | toJson }}
{{- end }}

{{- define "longrun.mergePods" -}}
{{- $under := first . | default dict -}}
{{- $over := last . | default dict -}}
{{- $pod := mergeOverwrite (deepCopy $under) (deepCopy $over) -}}
{{- range list "env" "envFrom" "volumes" "volumeMounts" "initContainers" -}}
  {{- $_ := set $pod . (concat (get $under . | default list) (get $over . | default list) | default list) -}}
{{- end -}}
{{ toJson $pod }}
{{- end }}

{{- define "longrun.api" -}}
{{- $own := merge (dict "role" "api" "port" "grpc" "terminationSeconds" 30) (deepCopy .Values.api) -}}
{{- if .Values.api.tlsSecret.name -}}
  {{- $_ := set $own "tls" true -}}
  {{- $_ = set $own "config" (dict "tls" (dict "cert_file" "/etc/longrun-tls/tls.crt" "key_file" "/etc/longrun-tls/tls.key")) -}}
{{- end -}}
{{ include "longrun.component" (list . "api" $own) }}
{{- end }}

{{- define "longrun.scheduler" -}}
{{- $own := dict "role" "scheduler" "port" "metrics" "terminationSeconds" 30 "autoscaling" (dict "by" "none") -}}
{{ include "longrun.component" (list . "scheduler" (merge $own (deepCopy .Values.scheduler))) }}
{{- end }}

{{- define "longrun.pools" -}}
{{- $pools := list -}}
{{- range $name, $own := .Values.workers -}}
  {{- /* Some versions of Helm leave a null where a pool was removed. */ -}}
  {{- if kindIs "map" $own -}}
    {{- $pool := mergeOverwrite (dict "queue" $name) (deepCopy $.Values.workerDefaults) (deepCopy $own) -}}
    {{- $worker := dict "queue" $pool.queue "slots" $pool.slots "grace" (printf "%ds" (int $pool.graceSeconds)) -}}
    {{- $_ := set $pool "config" (mergeOverwrite ($pool.config | default dict) (dict "worker" $worker)) -}}
    {{- $_ = set $pool "image" (include "longrun.mergeImages" (list $.Values.workerDefaults.image $own.image) | fromJson) -}}
    {{- $_ = set $pool "pod" (include "longrun.mergePods" (list $.Values.workerDefaults.pod $own.pod) | fromJson) -}}
    {{- /* After the grace it hands runs over, closes listeners (5 s) and tool servers, and flushes telemetry (3 s). */ -}}
    {{- $_ = set $pool "terminationSeconds" (add $pool.graceSeconds 15) -}}
    {{- $pool = merge (dict "role" "worker" "port" "metrics" "pool" $name) $pool -}}
    {{- if $.Values.sandbox.enabled -}}
      {{- $_ = set $pool "callsSandbox" true -}}
      {{- if $.Values.sandbox.tlsSecret.name -}}
        {{- $_ = mergeOverwrite $pool.config (dict "sandbox" (dict "ca_file" "/etc/longrun-sandbox/ca.crt")) -}}
      {{- end -}}
    {{- end -}}
    {{- $pool = include "longrun.component" (list $ (print "worker-" $name) $pool) | fromJson -}}
    {{- if not $pool.callsSandbox }}{{ include "longrun.fitCache" $pool }}{{ end -}}
    {{- $pools = append $pools $pool -}}
  {{- end -}}
{{- end -}}
{{ toJson $pools }}
{{- end }}

{{/* The components that stay. */}}
{{- define "longrun.nodes" -}}
{{- $pools := include "longrun.pools" . | fromJsonArray -}}
{{- if .Values.sandbox.enabled }}{{ $pools = append $pools (include "longrun.sandbox" . | fromJson) }}{{ end -}}
{{ concat (list (include "longrun.api" . | fromJson) (include "longrun.scheduler" . | fromJson)) $pools | toJson }}
{{- end }}

{{/* Takes (list $ NAME). It knows the providers, servers and profiles of every pool, since an agent may name any of them. */}}
{{- define "longrun.job" -}}
{{- $ := first . -}}
{{- $job := include "longrun.component" (list $ (last .) $.Values.jobs) | fromJson -}}
{{- range $pool := include "longrun.pools" $ | fromJsonArray -}}
  {{- range $section := list "providers" "mcp" "extensions" -}}
    {{- range $name, $entry := get $pool.config $section | default dict -}}
      {{- $known := get $job.config $section | default dict -}}
      {{- if not (hasKey $known $name) -}}
        {{- $_ := set $job.config $section (set $known $name $entry) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- range $name, $profile := dig "sandbox" "profiles" dict $pool.config -}}
    {{- if not (hasKey (dig "sandbox" "profiles" dict $job.config) $name) -}}
      {{- $_ := merge $job.config (dict "sandbox" (dict "profiles" (dict $name $profile))) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{ toJson $job }}
{{- end }}

{{/* A component's longrun.yaml, as an entry of a ConfigMap. */}}
{{- define "longrun.configFile" -}}
longrun.yaml: {{ print (toYaml .config) "\n" | toJson }}
{{- end }}
