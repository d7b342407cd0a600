{{- $name := include "legate.name" . }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "legate.labels" . | nindent 4 }}
spec:
  serviceName: {{ $name }}-servers
  replicas: {{ .Values.replicas }}
  # No server is ready until a majority runs.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "legate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "legate.labels" . | nindent 8 }}
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 100
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "legate.selector" . | nindent 20 }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      containers:
        - name: legate
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - agent
            - -server
            - -bootstrap-expect={{ .Values.replicas }}
            - -datacenter={{ .Values.datacenter }}
            - -advertise=$(POD_IP)
            - -client=0.0.0.0
            - -retry-join={{ $name }}-servers.{{ .Release.Namespace }}.svc
            - -data-dir=/consul/data
            - -ui
            {{- with .Values.config }}
            - {{ printf "-hcl=%s" . | quote }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            {{- if .Values.acl.enabled }}
            - name: MANAGEMENT_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ include "legate.tokenSecret" . }}, key: token}
            - name: LEGATE_LOCAL_CONFIG
              value: '{"acl": {"enabled": true, "default_policy": "deny", "tokens": {"initial_management": "$(MANAGEMENT_TOKEN)"}}}'
            {{- end }}
          ports:
            - {name: cluster, containerPort: 8301}
            - {name: http, containerPort: 8500}
            - {name: dns, containerPort: 8600, protocol: UDP}
            - {name: dns-tcp, containerPort: 8600}
          readinessProbe:
            httpGet: {path: /v1/agent/ready, port: http}
            periodSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: data, mountPath: /consul/data}
            - {name: config, mountPath: /consul/config}
      volumes:
        - name: config
          emptyDir: {medium: Memory}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.storage.size }}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- include "legate.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "legate.selector" . | nindent 6 }}
{{- end }}
