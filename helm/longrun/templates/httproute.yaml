{{- $route := .Values.httpRoute }}
{{- if $route.enabled }}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  {{- include "longrun.metadata" (list . "api") | nindent 2 }}
  {{- with $route.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  parentRefs:
    {{- toYaml $route.parentRefs | nindent 4 }}
  {{- with $route.hostnames }}
  hostnames: {{ toJson . }}
  {{- end }}
  rules:
    {{- range include "longrun.paths" . | fromJsonArray | chunk 8 }}
    - matches:
        {{- range . }}
        - path: { type: PathPrefix, value: {{ . }} }
        {{- end }}
      {{- /* None, as a watch or an upload may last for long. */}}
      timeouts: { request: 0s }
      backendRefs:
        - { name: {{ include "longrun.name" (list $ "api") }}, port: {{ int $.Values.api.service.port }} }
    {{- end }}
{{- end }}
