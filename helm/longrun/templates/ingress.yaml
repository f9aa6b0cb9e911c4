{{- $ingress := .Values.ingress }}
{{- if $ingress.enabled }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "longrun.metadata" (list . "api") | nindent 2 }}
  {{- with $ingress.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $ingress.tlsSecret.name }}
  tls:
    - hosts: [{{ quote $ingress.host }}]
      secretName: {{ quote . }}
  {{- end }}
  rules:
    - host: {{ quote $ingress.host }}
      http:
        paths:
          {{- range include "longrun.paths" . | fromJsonArray }}
          - path: {{ . }}
            pathType: {{ $ingress.pathType }}
            backend:
              service: { name: {{ include "longrun.name" (list $ "api") }}, port: { name: grpc } }
          {{- end }}
{{- end }}
