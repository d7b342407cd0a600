# The servers find each other by this name, before any of them is ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "legate.name" . }}-servers
  labels: {{- include "legate.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "legate.selector" . | nindent 4 }}
  ports:
    - {name: cluster, port: 8301, targetPort: cluster}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "legate.name" . }}
  labels: {{- include "legate.labels" . | nindent 4 }}
spec:
  selector: {{- include "legate.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8500, targetPort: http}
    - {name: dns, port: 8600, targetPort: dns, protocol: UDP}
    - {name: dns-tcp, port: 8600, targetPort: dns-tcp}
