// Package connect lets a Go program speak the mesh's mutual TLS itself, with no
// sidecar. It works with a Legate agent and with a Consul one.
//
// NewService does not register the service. It only gets the service's identity,
// so others cannot find it until something registers it: a scheduler, a service
// definition with connect.native, or [ListenOptions.Register].
//
// A [Service] watches its certificate, the roots, its intentions and the
// instances that it calls, and holds them. A connection therefore costs no call
// to the agent, traffic flows while the agent is down, and an intention that
// turns to deny cuts the open connections that it affects.
//
// Three things that surprise people:
//   - The side that is called decides. Under TLS 1.3 a caller that is denied gets
//     a connection from Dial, and the error from its first Read.
//   - An intention with HTTP permissions denies, unless the listener is
//     [ListenOptions.PerRequest] and each request goes through [Service.Admit].
//   - The token needs service:write on the service's own name, and service:read
//     and node:read to find what it calls. What it may not read has no instances.
package connect
