{{- if and .Values.acl.enabled (not .Values.acl.existingSecret) }}
{{- $name := include "legate.tokenSecret" . }}
{{- $old := lookup "v1" "Secret" .Release.Namespace $name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "legate.labels" . | nindent 4 }}
  annotations:
    # The volumes outlive the release, and hold this token.
    helm.sh/resource-policy: keep
data:
  token: {{ if $old }}{{ $old.data.token }}{{ else }}{{ uuidv4 | b64enc }}{{ end }}
{{- end }}
