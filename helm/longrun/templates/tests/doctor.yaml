{{- /* For each pool, with its image, variables and files. */}}
{{- range include "longrun.pools" . | fromJsonArray }}
{{- $it := merge (dict "name" (print "test-pool-" .pool) "configMap" .name) (pick . "image" "pod" "resources" "callsSandbox") }}
---
{{ include "longrun.testPod" (list $ $it (list "doctor" "doctor")) }}
{{- end }}
