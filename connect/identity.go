package connect

import (
	"crypto/tls"
	"net"
	"net/http"

	"github.com/legate-mesh/legate/internal/pki"
)

// An Identity is who a certificate says that its holder is.
type Identity struct {
	TrustDomain string
	Datacenter  string
	Service     string
}

// String returns the SPIFFE ID, spiffe://TRUSTDOMAIN/ns/default/dc/DATACENTER/svc/SERVICE.
func (id Identity) String() string { return pki.ServiceID(id).String() }

// Addr is the RemoteAddr of a connection that this package accepted or dialled.
type Addr struct {
	net.Addr
	Identity Identity
}

// Peer returns the verified identity behind a connection's RemoteAddr. In a gRPC
// handler, pass the Addr that peer.FromContext gives.
func Peer(remote net.Addr) (Identity, bool) {
	addr, ok := remote.(Addr)
	return addr.Identity, ok
}

// Caller returns who sent an HTTP request. It can be trusted only for a server
// that runs on a [Listener] or with [Service.ServerTLSConfig], which verify it.
func Caller(r *http.Request) (Identity, bool) {
	if r.TLS == nil {
		return Identity{}, false
	}
	return identityIn(*r.TLS)
}

func identityIn(state tls.ConnectionState) (Identity, bool) {
	if len(state.PeerCertificates) == 0 {
		return Identity{}, false
	}
	id, err := pki.ServiceIDOf(state.PeerCertificates[0])
	return Identity(id), err == nil
}
