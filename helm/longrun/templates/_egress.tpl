{{- define "longrun.dnsEgress" -}}
- ports:
    - { protocol: UDP, port: 53 }
    - { protocol: TCP, port: 53 }
{{- end }}

{{- define "longrun.egress" -}}
{{ include "longrun.dnsEgress" . }}
- to:
    - podSelector:
        matchLabels:
          {{- include "longrun.selector" (list . "") | nindent 10 }}
{{ toYaml .Values.networkPolicy.egress }}
{{- end }}
