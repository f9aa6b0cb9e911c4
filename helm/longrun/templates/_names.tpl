{{/* At most 32 characters, so that with "-worker-" and a pool's name it is still a valid label. */}}
{{- define "longrun.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-longrun" .Release.Name) (contains "longrun" .Release.Name) -}}
{{- $name = .Values.fullnameOverride | default $name -}}
{{- if regexMatch "^[a-z][-a-z0-9]{0,31}$" $name -}}
{{ $name }}
{{- else -}}
{{- /* A release may be named what a Service may not. The hash keeps two such names apart. */ -}}
{{ regexReplaceAll "^([0-9])" ($name | replace "." "-") "r${1}" | trunc 25 | trimAll "-" }}-{{ sha256sum $name | trunc 6 }}
{{- end -}}
{{- end }}

{{/* This and the next three take (list $ COMPONENT). */}}
{{- define "longrun.name" -}}
{{ include "longrun.fullname" (first .) }}-{{ last . }}
{{- end }}

{{/* With an empty component, it selects the whole release. */}}
{{- define "longrun.selector" -}}
app.kubernetes.io/name: longrun
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with last . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "longrun.labels" -}}
{{- $ := first . -}}
{{ include "longrun.selector" . }}
app.kubernetes.io/version: {{ $.Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $.Chart.Name $.Chart.Version | replace "+" "_" | quote }}
{{- end }}

{{- define "longrun.metadata" -}}
name: {{ include "longrun.name" . | trimSuffix "-" }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "longrun.labels" . | nindent 2 }}
{{- end }}

{{/* The name of a component's Service, inside the cluster. Takes (list $ COMPONENT). */}}
{{- define "longrun.host" -}}
{{ include "longrun.name" . }}.{{ (first .).Release.Namespace }}.svc
{{- end }}

{{- define "longrun.apiUrl" -}}
{{ if .Values.api.tlsSecret.name }}https{{ else }}http{{ end }}://{{ include "longrun.host" (list . "api") }}:{{ int .Values.api.service.port }}
{{- end }}

{{/* All that is routed from outside. /metrics, on the same port, asks for no login and names tenants. */}}
{{- define "longrun.paths" -}}
{{- $paths := list "/v1" "/console" "/ok" "/info" "/assistants" "/threads" "/runs" "/store" -}}
{{- range include "longrun.grpcServices" . | fromYamlArray }}{{ $paths = append $paths (print "/" .) }}{{ end -}}
{{ toJson $paths }}
{{- end }}

{{- define "longrun.grpcServices" -}}
- longrun.v1.AccessService
- longrun.v1.AgentService
- longrun.v1.DeliveryService
- longrun.v1.FileService
- longrun.v1.MemoryService
- longrun.v1.OperationsService
- longrun.v1.RetentionService
- longrun.v1.RunService
- longrun.v1.ScheduleService
- longrun.v1.SkillService
- longrun.v1.ThreadService
- longrun.v1.UsageService
- grpc.health.v1.Health
- grpc.reflection.v1.ServerReflection
- grpc.reflection.v1alpha.ServerReflection
{{- end }}
