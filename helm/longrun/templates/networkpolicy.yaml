{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- /* Policies add up, so the sandbox pool must be left out of these. It has its own. */}}
{{- $trusted := dict "key" "app.kubernetes.io/component" "operator" "NotIn" "values" (list "sandbox") }}
{{- $release := dict "matchLabels" (include "longrun.selector" (list . "") | fromYaml) "matchExpressions" (list $trusted) }}
{{- $own := list (dict "podSelector" $release) }}
{{- /* Nothing comes in but what the policies below allow. */}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "longrun.metadata" (list . "") | nindent 2 }}
spec:
  podSelector:
    {{- toYaml $release | nindent 4 }}
  {{- if $policy.egress }}
  policyTypes: [Ingress, Egress]
  egress:
    {{- include "longrun.egress" . | nindent 4 }}
  {{- else }}
  policyTypes: [Ingress]
  {{- end }}

{{- $rules := dict }}
{{- range include "longrun.nodes" . | fromJsonArray }}
  {{- $from := $policy.metricsFrom }}
  {{- if eq .role "api" }}
    {{- $from = and $policy.apiFrom (concat $policy.apiFrom ($policy.metricsFrom | default list) $own) }}
  {{- end }}
  {{- if ne .role "sandbox" }}
    {{- $_ := set $rules .name (dict "port" 7470 "from" $from) }}
  {{- end }}
{{- end }}
{{- if .Values.trial.enabled }}
  {{- range $name, $service := include "longrun.trialServices" . | fromYaml }}
    {{- $_ := set $rules $name (dict "port" $service.port "from" $own) }}
  {{- end }}
{{- end }}
{{- range $name, $rule := $rules }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "longrun.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "longrun.selector" (list $ $name) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - { protocol: TCP, port: {{ int $rule.port }} }
      {{- with $rule.from }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
