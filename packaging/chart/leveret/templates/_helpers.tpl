{{/* It leaves room for a suffix, and for the StatefulSet's revision hash, in a label of 63 characters. */}}
{{- define "leveret.name" -}}
{{- ternary .Release.Name (printf "%s-leveret" .Release.Name) (contains "leveret" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "leveret.selector" -}}
app.kubernetes.io/name: leveret
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "leveret.labels" -}}
{{ include "leveret.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "leveret.secret" -}}
{{- .Values.auth.existingSecret | default (include "leveret.name" .) -}}
{{- end }}

{{/* The number of pods. Either of its two names may be left at 1. */}}
{{- define "leveret.replicas" -}}
{{- $given := list }}
{{- range $count := values (pick .Values "replicas" "replicaCount") }}
{{- $given = without (append $given (int $count)) 1 | uniq }}
{{- end }}
{{- $replicas := first (append $given 1) }}
{{- if gt (len $given) 1 }}
{{- fail "set replicas or replicaCount, not both" }}
{{- else if not (has $replicas (list 0 1 3 5 7 9)) }}
{{- fail "replicas must be 0, 1, 3, 5, 7 or 9: an even number survives no more losses than one fewer" }}
{{- end }}
{{- $replicas }}
{{- end }}

{{/* Empty unless the pods are a cluster. */}}
{{- define "leveret.clustered" -}}
{{- if gt (int (include "leveret.replicas" .)) 1 }}true{{ end }}
{{- end }}

{{- define "leveret.nodes" -}}
{{- $name := include "leveret.name" . }}
{{- range $i := until (int (include "leveret.replicas" .)) }}
{{- if $i }},{{ end }}{{ $name }}-{{ $i }}={{ $name }}-{{ $i }}.{{ $name }}-headless.{{ $.Release.Namespace }}.svc:5679
{{- end }}
{{- end }}

{{- define "leveret.affinity" -}}
{{- $affinity := deepCopy .Values.affinity }}
{{- if and (include "leveret.clustered" .) (not (hasKey $affinity "podAntiAffinity")) }}
{{- $apart := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" (include "leveret.selector" . | fromYaml)) }}
{{- $_ := set $affinity "podAntiAffinity" (dict "requiredDuringSchedulingIgnoredDuringExecution" (list $apart)) }}
{{- end }}
{{- toJson $affinity }}
{{- end }}

{{/* The ports that clients use, by name. */}}
{{- define "leveret.ports" -}}
amqp: 5672
http: 15672
{{- if .Values.tlsSecret }}
amqps: 5671
https: 15671
{{- end }}
{{- end }}

{{/* The configuration file. A JSON string or list of strings is TOML too, and the broker reads a number from a string. */}}
{{- define "leveret.settings" -}}
{{- $settings := dict }}
{{- if .Values.tlsSecret }}
{{- $settings = dict "amqps-listen" ":5671" "https-listen" ":15671" "tls-cert" "/etc/leveret-tls/tls.crt" "tls-key" "/etc/leveret-tls/tls.key" }}
{{- end }}
{{- if .Values.definitionsSecret }}
{{- $_ := set $settings "definitions" "/etc/leveret-definitions" }}
{{- end }}
{{- range $key, $value := mergeOverwrite $settings .Values.settings }}
{{- if has $key (list "data-dir" "default-user" "default-pass") }}
{{- fail (printf "settings.%s would have no effect: the chart sets it from persistence and auth" $key) }}
{{- else if has $key (list "node" "cluster" "cluster-secret-file" "cluster-listen") }}
{{- fail (printf "settings.%s is the chart's, which sets it from replicas and clusterSecret" $key) }}
{{- else if kindIs "map" $value }}
{{- range $name, $entry := $value }}
{{ toJson $key }}.{{ toJson $name }} = {{ toJson $entry }}
{{- end }}
{{- else if or (kindIs "string" $value) (kindIs "slice" $value) }}
{{ toJson $key }} = {{ toJson $value }}
{{- else }}
{{ toJson $key }} = {{ toJson $value | quote }}
{{- end }}
{{- end }}
{{- end }}
