# Runs unchanged under `legate run` and under `nomad job run`. Both take -var NAME=VALUE.

variable "api" {
  description = "The API's program: a name on PATH, or an absolute path."
  default     = "uuid-api"
}

variable "frontend" {
  description = "The front end's program."
  default     = "uuid-fe"
}

variable "port" {
  description = "Where the front end takes plain HTTP."
  type        = number
  default     = 9800
}

job "uuid" {
  group "api" {
    network {
      mode = "host" # Nomad gives a task the agent's address only if this is spelled out

      port "api" {}
    }

    service {
      name = "uuid-api"
      port = "api"

      connect {
        native = true
      }

      check {
        type     = "tcp"
        interval = "1s"
        timeout  = "1s"
      }
    }

    task "api" {
      driver = "raw_exec"

      config {
        command = var.api
      }

      env {
        PORT = "${NOMAD_PORT_api}"
      }
    }
  }

  group "frontend" {
    network {
      mode = "host"

      port "http" {
        static = var.port
      }
    }

    service {
      name = "uuid-fe"
      port = "http"

      connect {
        native = true
      }
    }

    task "frontend" {
      driver = "raw_exec"

      config {
        command = var.frontend
      }

      env {
        PORT = "${NOMAD_PORT_http}"
      }
    }
  }
}
