{{- if .Values.sandbox.enabled }}
{{- $id := list . "sandbox" }}
{{- /* Headless: a worker picks among all the addresses, so that a thread returns to the pod that has its files. */}}
apiVersion: v1
kind: Service
metadata:
  {{- include "longrun.metadata" $id | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "longrun.selector" $id | nindent 4 }}
  ports:
    - name: sandbox
      port: 7470
      targetPort: sandbox
      appProtocol: {{ if .Values.sandbox.tlsSecret.name }}https{{ else }}kubernetes.io/h2c{{ end }}
---
{{- /* The other pods' account may stand for a cloud role, which a pod gets even with no token mounted. */}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "longrun.metadata" $id | nindent 2 }}
automountServiceAccountToken: false
{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- $from := $policy.metricsFrom | default list }}
{{- range include "longrun.pools" . | fromJsonArray }}
  {{- range list .name (print "test-pool-" .pool) }}
    {{- $from = append $from (dict "podSelector" (dict "matchLabels" (include "longrun.selector" (list $ .) | fromYaml))) }}
  {{- end }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "longrun.metadata" $id | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "longrun.selector" $id | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with no peer would let in anyone. */}}
  {{- with $from }}
  ingress:
    - ports:
        - { protocol: TCP, port: 7470 }
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
  {{- with .Values.sandbox.egress }}
  egress:
    {{- include "longrun.dnsEgress" . | nindent 4 }}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
