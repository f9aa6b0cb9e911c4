{{/* A list, an item a line. Free text goes out as JSON everywhere, since Helm deletes a plain "<no value>". */}}
{{- define "longrun.items" -}}
{{- $lines := list -}}
{{- range . }}{{ $lines = append $lines (print "- " (toJson .)) }}{{ end -}}
{{ join "\n" $lines }}
{{- end }}

{{/* With the next, what the restricted Pod Security level asks for. Takes the user and groups. */}}
{{- define "longrun.podSecurity" -}}
{{ mergeOverwrite (dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault")) (. | default dict) | toYaml }}
{{- end }}

{{- define "longrun.containerSecurity" -}}
allowPrivilegeEscalation: false
capabilities: { drop: [ALL] }
{{- end }}

{{/* Takes (list $ COMPONENT). The chart's own labels win, as selectors rely on them. */}}
{{- define "longrun.podLabels" -}}
{{- $it := last . -}}
{{ merge (include "longrun.labels" (list (first .) $it.name) | fromYaml) ($it.pod.labels | default dict) | toYaml }}
{{- end }}

{{/*
A pod's spec but for its containers. Takes (list $ COMPONENT). The component may have `configMap`, the component
whose files it reads, and `isEarly`, if it runs before the release's resources exist.
*/}}
{{- define "longrun.podSpec" -}}
{{- $ := first . -}}
{{- $it := last . -}}
{{- $account := $.Values.serviceAccount.name | default (ternary "" (include "longrun.fullname" $) (hasKey $it "isEarly")) -}}
{{- with ternary (include "longrun.name" (list $ $it.name)) $account (eq $it.name "sandbox") -}}
serviceAccountName: {{ quote . }}
{{ end -}}
{{- with $it.runtimeClassName -}}
runtimeClassName: {{ quote . }}
{{ end -}}
{{- if eq (get $it "security") "userNamespace" -}}
hostUsers: false
{{ end -}}
automountServiceAccountToken: false
{{- /* They would set variables such as LONGRUN_API_PORT. */}}
enableServiceLinks: false
securityContext:
  {{- include "longrun.podSecurity" $it.pod.securityContext | nindent 2 }}
{{- range $key, $value := pick $it.pod "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- if $value }}
{{ toYaml (dict $key $value) }}
{{- end }}
{{- end }}
{{- with include "longrun.placement" . }}
{{ . }}
{{- end }}
volumes:
  - name: config
    configMap: { name: {{ include "longrun.name" (list $ ($it.configMap | default $it.name)) }} }
  - name: tmp
    emptyDir: { sizeLimit: {{ $it.tmpSize | default "1Gi" }} }
  {{- if $it.tls }}
  - name: tls
    secret: { secretName: {{ quote ($it.tlsSecret | default $.Values.api.tlsSecret).name }} }
  {{- end }}
  {{- if and $it.callsSandbox $.Values.sandbox.tlsSecret.name }}
  - name: sandbox-ca
    secret: { secretName: {{ quote $.Values.sandbox.tlsSecret.name }}, items: [{ key: ca.crt, path: ca.crt }] }
  {{- end }}
  {{- with $it.pod.volumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* Machines go by affinity: of two spread constraints, neither counts for a machine that has no zone. */}}
{{- define "longrun.placement" -}}
{{- $it := last . -}}
{{- $placement := dict "affinity" ($it.pod.affinity | default dict) -}}
{{- if $it.port -}}
  {{- $peers := dict "matchLabels" (include "longrun.selector" (list (first .) $it.name) | fromYaml) -}}
  {{- if not (hasKey $placement.affinity "podAntiAffinity") -}}
    {{- $apart := dict "weight" 100 "podAffinityTerm" (dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $peers) -}}
    {{- $_ := set $placement.affinity "podAntiAffinity" (dict "preferredDuringSchedulingIgnoredDuringExecution" (list $apart)) -}}
  {{- end -}}
  {{- $zones := dict "topologyKey" "topology.kubernetes.io/zone" "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" "matchLabelKeys" (list "pod-template-hash") -}}
  {{- $constraints := $it.pod.topologySpreadConstraints | default (list $zones) -}}
  {{- range $constraints -}}
    {{- $_ := set . "labelSelector" (.labelSelector | default $peers) -}}
  {{- end -}}
  {{- $_ := set $placement "topologySpreadConstraints" $constraints -}}
{{- end -}}
{{- if $placement.affinity }}{{ toYaml $placement }}{{ end -}}
{{- end }}

{{/* A container of Longrun's image, as an item of a list. Takes (list $ COMPONENT NAME ARGUMENTS). */}}
{{- define "longrun.container" -}}
{{- $ := first . -}}
{{- $it := index . 1 -}}
{{- $image := $it.image -}}
- name: {{ index . 2 }}
  {{- if $image.digest }}
  image: {{ printf "%s@%s" $image.repository $image.digest | quote }}
  {{- else }}
  image: {{ printf "%s:%s" $image.repository ($image.tag | default $.Chart.AppVersion) | quote }}
  {{- end }}
  imagePullPolicy: {{ $image.pullPolicy }}
  args: {{ toJson (last .) }}
  env:
    {{- include "longrun.env" (list $ $it) | nindent 4 }}
  {{- with $it.pod.envFrom }}
  envFrom:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  resources:
    {{- toYaml ($it.resources | default dict) | nindent 4 }}
  securityContext:
    {{- if eq (get $it "security") "privileged" }}
    privileged: true
    {{- else }}
    {{- include "longrun.containerSecurity" . | nindent 4 }}
    {{- end }}
    {{- if eq (get $it "security") "userNamespace" }}
    {{- /* The kernel gives a command no /proc of its own while parts of the container's are covered. */}}
    procMount: Unmasked
    {{- end }}
    readOnlyRootFilesystem: true
  terminationMessagePolicy: FallbackToLogsOnError
  volumeMounts:
    - { name: config, mountPath: /etc/longrun, readOnly: true }
    - { name: tmp, mountPath: /tmp }
    {{- if $it.tls }}
    - { name: tls, mountPath: /etc/longrun-tls, readOnly: true }
    {{- end }}
    {{- if and $it.callsSandbox $.Values.sandbox.tlsSecret.name }}
    - { name: sandbox-ca, mountPath: /etc/longrun-sandbox, readOnly: true }
    {{- end }}
    {{- with $it.pod.volumeMounts }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{/* Takes (list $ COMPONENT STEPS). A step is a container's name and then its arguments, and they run in order. */}}
{{- define "longrun.containers" -}}
{{- $ := first . -}}
{{- $it := index . 1 -}}
{{- $steps := last . -}}
{{- if or $it.pod.initContainers (initial $steps) -}}
initContainers:
  {{- with $it.pod.initContainers }}
  {{- include "longrun.items" . | nindent 2 }}
  {{- end }}
  {{- range initial $steps }}
  {{- include "longrun.container" (list $ $it (first .) (rest .)) | nindent 2 }}
  {{- end }}
{{ end -}}
containers:
  {{- include "longrun.container" (list $ $it (first (last $steps)) (rest (last $steps))) | nindent 2 }}
{{- end }}

{{/*
The steps that make a database fit for the API. `migrate` waits for it. The API stays shut until a key has been made,
and from then on asks for one. So one is made that opens nothing: a viewer of an empty tenant, for ten seconds.
*/}}
{{- define "longrun.prepareSteps" -}}
- [migrate, migrate]
{{- if not (or .Values.config.oidc .Values.config.allow_anonymous) }}
- [lock, keys, create, --tenant=helm-chart, --name=lock, --role=viewer, --expires-in=10s]
{{- end }}
{{- end }}
