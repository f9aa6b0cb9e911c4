{{- $monitor := .Values.serviceMonitor }}
{{- if $monitor.enabled }}
{{- range include "longrun.nodes" . | fromJsonArray }}
{{- if eq .port "metrics" }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "longrun.metadata" (list $ .name) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "longrun.selector" (list $ .name) | nindent 4 }}
  ports:
    - { name: metrics, port: 7470, targetPort: metrics }
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "longrun.fullname" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- mergeOverwrite (include "longrun.labels" (list . "") | fromYaml) ($monitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "longrun.selector" (list . "") | nindent 6 }}
  endpoints:
    - { port: metrics, path: /metrics, interval: {{ $monitor.interval }} }
    {{- range $it := include "longrun.nodes" . | fromJsonArray }}
    {{- if ne $it.port "metrics" }}
    - port: {{ $it.port }}
      path: /metrics
      interval: {{ $monitor.interval }}
      {{- with $it.tlsSecret.name }}
      scheme: https
      tlsConfig:
        serverName: {{ include "longrun.host" (list $ $it.name) }}
        ca:
          secret: { name: {{ quote . }}, key: ca.crt }
      {{- end }}
    {{- end }}
    {{- end }}
{{- end }}
