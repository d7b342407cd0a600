job "cache" {
  constraint { attribute = "${attr.kernel.name}" }
  affinity { attribute = "${node.datacenter}" }
  spread { attribute = "${node.datacenter}" }

  group "cache" {
    network { mode = "bridge" }

    task "redis" {
      driver = "docker"
      config { image = "redis:7" }
      template { data = "" }
      vault {}
    }
  }
}
