# Prometheus alert rules for Legate. They assume the default metrics_prefix, and
# one scrape job for each cluster.
groups:
  - name: legate
    rules:
      - alert: LegateNoLeader
        expr: max by (job) (consul_server_isLeader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No server leads, so writes fail.
          description: Check that a majority of the servers are up. Run `legate operator raft list-peers -stale`.
      - alert: LegateAgentCutOff
        expr: consul_agent_leader_known == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no way to a leader, and answers from what it last knew."
          description: Its log says why.
      - alert: LegateServerUnhealthy
        expr: consul_autopilot_healthy == 0 and consul_server_isLeader == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A server is down or has fallen behind.
          description: Run `legate operator raft list-peers`.
      - alert: LegateFrequentElections
        expr: sum by (job) (increase(consul_raft_state_leader[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: The leader keeps changing.
          description: Look for a slow disk, a starved CPU or packet loss on the servers.
      - alert: LegateSlowCommits
        expr: histogram_quantile(0.99, rate(consul_raft_commitTime_bucket[5m])) > 500
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One write in a hundred takes over 500 ms on {{ $labels.instance }}."
          description: Check the fsync time of the servers' disks.
      - alert: LegateNodesFailed
        expr: consul_members_unreachable > 0 and consul_server_isLeader == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes are listed as failed."
          description: Run `legate members`. Remove one that is gone for good with `legate force-leave`.
      - alert: LegateLinkFlapping
        expr: increase(consul_link_lost[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps losing its link."
          description: Check its network, and the ingress that it joins through.
      - alert: LegateRequestsFailing
        expr: >-
          sum by (job, instance) (rate(consul_api_responses{status="5xx"}[5m]))
          / sum by (job, instance) (rate(consul_api_responses[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the requests to {{ $labels.instance }} fail."
          description: Run `legate monitor -log-level=debug` there.
      - alert: LegateDNSFailing
        expr: rate(consul_dns_failures[5m]) / rate(consul_dns_queries[5m]) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the DNS queries to {{ $labels.instance }} get SERVFAIL."
          description: Check its link and its recursors.
      - alert: LegateLeafRenewalFailing
        expr: rate(consul_mesh_leaf_failures[10m]) > 0
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot get services' certificates signed."
          description: Mesh connections fail once the present certificates expire.
      - alert: LegateMeshRootExpiring
        expr: consul_mesh_active_root_ca_expiry < 7 * 86400 and consul_server_isLeader == 1
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: The mesh's root expires within a week, and has not been rotated.
          description: Run `legate connect ca rotate`.
      - alert: LegateTLSCertificateExpiring
        expr: consul_agent_tls_cert_expiry < 86400
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "A TLS certificate of {{ $labels.instance }} expires within a day."
          description: Replace its files and run `legate reload`.
      - alert: LegateDiskFilling
        expr: consul_agent_data_dir_free_bytes < 1024 ^ 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has under 1 GiB free for its data directory."
          description: Writes fail when the disk is full.
      - alert: LegateAuditEventsLost
        expr: increase(consul_audit_lost[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} could not write to its audit log."
          description: Check the disk and the permissions of the sink's path.
