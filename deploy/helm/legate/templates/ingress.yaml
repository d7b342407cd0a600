{{- if .Values.ingress.enabled }}
{{- if not .Values.acl.enabled }}
{{- fail "an Ingress exposes the whole API, so it needs acl.enabled" }}
{{- end }}
{{- $host := required "set ingress.host" .Values.ingress.host }}
# One rule carries the API, the UI, the CLI and the nodes.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "legate.name" . }}
  labels: {{- include "legate.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  tls:
    - hosts: [{{ $host | quote }}]
      {{- with .Values.ingress.tlsSecret }}
      secretName: {{ . | quote }}
      {{- end }}
  rules:
    - host: {{ $host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "legate.name" . }}
                port: {name: http}
{{- end }}
