variable "copies" {
  type    = number
  default = 2
}

locals {
  greeting = "hello, ${local.name} ${NOMAD_ALLOC_INDEX}"
  name     = upper("shop")
}

job "shop" {
  datacenters = ["dc1"]
  type        = "service"
  meta { team = "blue" }
  update { max_parallel = 1 }

  group "web" {
    count = var.copies

    network {
      mode = "host"
      port "http" {}
      port "admin-ui" {}
      port "db" {}
    }

    restart {
      attempts = 5
      delay    = "1s"
    }

    service {
      name = "web"
      port = "http"
      tags = ["copy-${NOMAD_ALLOC_INDEX}"]

      connect {
        sidecar_service {
          proxy {
            upstreams {
              destination_name = "db"
              local_bind_port  = "${NOMAD_PORT_db}"
              config { connect_timeout_ms = 500 }
            }
          }
        }
      }

      check {
        type     = "http"
        path     = "/health?deep=1"
        interval = "5s"
        timeout  = "1s"
        header { Accept = ["text/plain"] }
      }
    }

    service {
      name = "worker"
      port = "${NOMAD_PORT_admin-ui}"
      task = "worker"
      connect { native = true }

      check {
        type    = "script"
        command = "true"
      }
    }

    task "web" {
      driver = "raw_exec"

      config {
        command = "echo"
        args    = ["-listen", "${NOMAD_ADDR_http}", "-db", "${NOMAD_UPSTREAM_ADDR_db}", "${GREETING}", "${HOME}"]
      }

      env {
        ADMIN    = NOMAD_PORT_admin_ui
        GREETING = local.greeting
        NODE     = "${node.unique.name}"
        WORKERS  = 4
      }

      resources {
        cpu    = 100
        memory = 64
      }
    }

    task "worker" {
      driver      = "raw_exec"
      kill_signal = "SIGTERM"

      restart {
        interval = "1m"
        mode     = "delay"
      }

      config {
        command = "sh"
        args = ["-c", <<-EOT
          echo "working in $${NOMAD_TASK_NAME}"
        EOT
        ]
      }
    }
  }
}
