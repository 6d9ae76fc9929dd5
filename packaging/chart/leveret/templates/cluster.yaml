{{- if include "leveret.clustered" . }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "leveret.name" . }}
  labels: {{- include "leveret.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "leveret.selector" . | nindent 6 }}
{{- if not .Values.clusterSecret }}
{{- $name := printf "%s-cluster" (include "leveret.name" .) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "leveret.labels" . | nindent 4 }}
  annotations:
    # A node that restarted with another secret could not reach the rest.
    helm.sh/resource-policy: keep
data:
  secret: {{ dig "data" "secret" "" (lookup "v1" "Secret" .Release.Namespace $name) | default (randAlphaNum 48 | b64enc) | quote }}
{{- end }}
{{- end }}
