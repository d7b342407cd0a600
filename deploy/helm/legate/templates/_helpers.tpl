{{- define "legate.name" -}}
{{- if contains "legate" .Release.Name }}{{ .Release.Name | trunc 50 | trimSuffix "-" }}{{ else }}{{ .Release.Name | trunc 43 | trimSuffix "-" }}-legate{{ end -}}
{{- end -}}

{{- define "legate.selector" -}}
app.kubernetes.io/name: legate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "legate.labels" -}}
{{ include "legate.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "legate.tokenSecret" -}}
{{ .Values.acl.existingSecret | default (printf "%s-management" (include "legate.name" .)) }}
{{- end -}}
