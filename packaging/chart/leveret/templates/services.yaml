apiVersion: v1
kind: Service
metadata:
  name: {{ include "leveret.name" . }}
  labels: {{- include "leveret.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "leveret.selector" . | nindent 4 }}
  ports:
    {{- range $name, $port := include "leveret.ports" . | fromYaml }}
    - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}}
    {{- end }}
---
# Metrics need no login, so they are here and never behind a load balancer.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "leveret.name" . }}-headless
  labels: {{- include "leveret.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # Nodes must find each other before any is ready, and one that is not ready has metrics too.
  publishNotReadyAddresses: true
  selector: {{- include "leveret.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 15692, targetPort: metrics}
    {{- if include "leveret.clustered" . }}
    - {name: cluster, port: 5679, targetPort: cluster}
    {{- end }}
