version: "2"

run:
  build-tags: [bench, interop]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - misspell
    - nilerr
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      # ST1005 wants error texts in lower case, but clients match on Consul's words.
      checks: [all, -ST1005]
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    # The rows of docs/architecture.md. A package imports only from its own row
    # and those above it. Each rule names one row, and the files that may not import it.
    depguard:
      rules:
        parts:
          files:
            - &rules "**/internal/{document,model,filter,acl,intention,pki,chain,entry,freeform,envoyconf}/**"
          deny:
            - { pkg: github.com/legate-mesh/legate/internal/retry, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/gc, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/balance, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/watch, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/telemetry, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/datadir, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/config, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/tlsconf, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/listen, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/audit, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/agenttoken, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/state, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/snapshot, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/link, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/tunnel, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/socket, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/splice, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/bulk, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/flow, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/check, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/authn, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/jobspec, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/child, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/lease, desc: a part }
            - { pkg: github.com/legate-mesh/legate/internal/interrupt, desc: a part }
        roles:
          files:
            - *rules
            - &parts "**/internal/{retry,gc,balance,watch,telemetry,datadir,config,tlsconf,listen,audit,agenttoken,state,snapshot,link,tunnel,socket,splice,bulk,flow,check,authn,jobspec,child,lease,interrupt}/**"
            - &clients "**/{connect,internal/apiclient,internal/proxy,internal/envoy,internal/workload,internal/portforward,internal/migrate,internal/watcher,internal/diagnose}/**"
            - &cli "**/internal/cli/**"
          deny:
            - { pkg: github.com/legate-mesh/legate/internal/relay, desc: a role }
            - { pkg: github.com/legate-mesh/legate/internal/consensus, desc: a role }
            - { pkg: github.com/legate-mesh/legate/internal/autopilot, desc: a role }
            - { pkg: github.com/legate-mesh/legate/internal/members, desc: a role }
            - { pkg: github.com/legate-mesh/legate/internal/leader, desc: a role }
            - { pkg: github.com/legate-mesh/legate/internal/replica, desc: a role }
            - { pkg: github.com/legate-mesh/legate/internal/local, desc: a role }
            - { pkg: github.com/legate-mesh/legate/internal/leaf, desc: a role }
        operations-and-doors:
          files:
            - *rules
            - *parts
            - &roles "**/internal/{relay,consensus,autopilot,members,leader,replica,local,leaf}/**"
            - *clients
            - *cli
          deny:
            - { pkg: github.com/legate-mesh/legate/internal/ops, desc: an operation }
            - { pkg: github.com/legate-mesh/legate/internal/httpapi, desc: a door }
            - { pkg: github.com/legate-mesh/legate/internal/dns, desc: a door }
            - { pkg: github.com/legate-mesh/legate/internal/xds, desc: a door }
            - { pkg: github.com/legate-mesh/legate/internal/ui, desc: a door }
        doors:
          files:
            - &operations "**/internal/ops/**"
          deny:
            - { pkg: github.com/legate-mesh/legate/internal/httpapi, desc: a door }
            - { pkg: github.com/legate-mesh/legate/internal/dns, desc: a door }
            - { pkg: github.com/legate-mesh/legate/internal/xds, desc: a door }
            - { pkg: github.com/legate-mesh/legate/internal/ui, desc: a door }
        clients:
          files: [*rules, *parts, *roles, *operations, &doors "**/internal/{httpapi,dns,xds,ui}/**"]
          deny:
            - { pkg: github.com/legate-mesh/legate/connect, desc: a client }
            - { pkg: github.com/legate-mesh/legate/internal/apiclient, desc: a client }
            - { pkg: github.com/legate-mesh/legate/internal/proxy, desc: a client }
            - { pkg: github.com/legate-mesh/legate/internal/envoy$, desc: a client }
            - { pkg: github.com/legate-mesh/legate/internal/workload, desc: a client }
            - { pkg: github.com/legate-mesh/legate/internal/portforward, desc: a client }
            - { pkg: github.com/legate-mesh/legate/internal/diagnose, desc: a client }
            - { pkg: github.com/legate-mesh/legate/internal/watcher, desc: a client }
            - { pkg: github.com/legate-mesh/legate/internal/migrate, desc: a client }
        top:
          files: [*rules, *parts, *roles, *operations, *doors, *clients]
          deny:
            - { pkg: github.com/legate-mesh/legate/internal/agent$, desc: the top }
            - { pkg: github.com/legate-mesh/legate/internal/daemon, desc: the top }
            - { pkg: github.com/legate-mesh/legate/internal/cli, desc: the top }

  exclusions:
    rules:
      # A test may put a package together with those that stand on it.
      - { path: _test\.go, linters: [depguard] }

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
