image:
  # Build it from deploy/Dockerfile.
  repository: legate
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# The number of servers: 1, 3 or 5.
replicas: 3
datacenter: dc1

acl:
  # Turns ACLs on, with default deny. The servers know each other by the
  # management token, and nodes join with a join token.
  enabled: true
  # A Secret whose key "token" is the management token. By default the chart
  # makes one at install and keeps it. Name your own if you apply the output of
  # "helm template", which would make a new token each time.
  existingSecret: ""

# More agent configuration, as HCL.
config: ""

storage:
  size: 10Gi
  className: ""

ingress:
  enabled: false
  className: ""
  host: ""
  # The Secret with the host's certificate.
  tlsSecret: ""
  # The controller must pass WebSockets, and should let a blocking query wait
  # for 10 minutes and a snapshot be of any size. These say so to ingress-nginx.
  annotations:
    nginx.ingress.kubernetes.io/proxy-read-timeout: "660"
    nginx.ingress.kubernetes.io/proxy-body-size: "0"

resources:
  requests:
    cpu: 100m
    memory: 128Mi
nodeSelector: {}
tolerations: []
