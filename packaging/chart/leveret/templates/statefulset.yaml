{{- $clustered := include "leveret.clustered" . }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "leveret.name" . }}
  labels: {{- include "leveret.labels" . | nindent 4 }}
spec:
  replicas: {{ include "leveret.replicas" . }}
  serviceName: {{ include "leveret.name" . }}-headless
  # So that an upgrade replaces a pod that a bad setting keeps from becoming ready, and a cluster's nodes start together.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "leveret.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "leveret.labels" . | nindent 8 }}
      annotations: {{ merge (dict "checksum/settings" (include "leveret.settings" . | sha256sum)) .Values.podAnnotations | toJson }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ include "leveret.affinity" . }}
      securityContext: {{ merge (deepCopy .Values.podSecurityContext) (dict "fsGroupChangePolicy" "OnRootMismatch" "seccompProfile" (dict "type" "RuntimeDefault")) | toJson }}
      containers:
        - name: leveret
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          env:
            - {name: LEVERET_CONFIG, value: /etc/leveret/leveret.toml}
            - name: LEVERET_DEFAULT_USER
              valueFrom:
                secretKeyRef: {name: {{ include "leveret.secret" . | quote }}, key: username}
            - name: LEVERET_DEFAULT_PASS
              valueFrom:
                secretKeyRef: {name: {{ include "leveret.secret" . | quote }}, key: password}
            {{- if $clustered }}
            - name: LEVERET_NODE
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - {name: LEVERET_CLUSTER, value: {{ include "leveret.nodes" . | quote }}}
            - {name: LEVERET_CLUSTER_SECRET_FILE, value: /etc/leveret-cluster/secret}
            {{- end }}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            {{- range $name, $port := include "leveret.ports" . | fromYaml }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
            - {name: metrics, containerPort: 15692}
            {{- if $clustered }}
            - {name: cluster, containerPort: 5679}
            {{- end }}
          # Ready means only that it answers: neither a full disk nor one damaged message may cut off its consumers.
          # Storage that stays unhealthy for two minutes restarts it.
          # A node of a cluster is ready while it is in sync, and answers for its own life: a restart would bring no majority back.
          {{- $scheme := ternary "https" "http" (ne .Values.tlsSecret "") }}
          {{- $port := printf "port: %s, scheme: %s" $scheme (upper $scheme) }}
          {{- $alive := "path: /livez, port: metrics" }}
          startupProbe:
            httpGet: { {{- if $clustered }}{{ $alive }}{{ else }}path: /, {{ $port }}{{ end -}} }
            periodSeconds: 2
            timeoutSeconds: 10
            # A day. Rebuilding a lost index reads the whole log, and killing that would only start it over.
            failureThreshold: 43200
          readinessProbe:
            httpGet: {path: {{ if $clustered }}/readyz{{ else }}/{{ end }}, {{ $port }}}
            periodSeconds: 10
            timeoutSeconds: 10
          livenessProbe:
            httpGet: { {{- if $clustered }}{{ $alive }}{{ else }}path: /healthz, {{ $port }}{{ end -}} }
            periodSeconds: 20
            timeoutSeconds: 15
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/rabbitmq}
            - {name: settings, mountPath: /etc/leveret, readOnly: true}
            {{- if $clustered }}
            - {name: cluster, mountPath: /etc/leveret-cluster, readOnly: true}
            {{- end }}
            {{- if .Values.tlsSecret }}
            - {name: tls, mountPath: /etc/leveret-tls, readOnly: true}
            {{- end }}
            {{- if .Values.definitionsSecret }}
            - {name: definitions, mountPath: /etc/leveret-definitions, readOnly: true}
            {{- end }}
      volumes:
        - {name: settings, configMap: {name: {{ include "leveret.name" . }}}}
        {{- if $clustered }}
        - {name: cluster, secret: {secretName: {{ .Values.clusterSecret | default (printf "%s-cluster" (include "leveret.name" .)) | quote }}}}
        {{- end }}
        {{- with .Values.tlsSecret }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with .Values.definitionsSecret }}
        - {name: definitions, secret: {secretName: {{ quote . }}}}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.persistence.size | quote }}}
