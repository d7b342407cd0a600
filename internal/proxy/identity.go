package proxy

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"

	"github.com/legate-mesh/legate/connect"
)

// identityHeader tells the application who its caller is, in Envoy's format.
const identityHeader = "X-Forwarded-Client-Cert"

// identityOf returns the value of identityHeader for a connection to own.
func identityOf(conn *connect.Conn, own connect.Identity) string {
	hash := sha256.Sum256(conn.ConnectionState().PeerCertificates[0].Raw)
	return fmt.Sprintf(`By=%s;Hash=%x;Subject="";URI=%s`, quotedIfNeedBe(own.String()), hash, quotedIfNeedBe(conn.Peer().String()))
}

// quotedIfNeedBe keeps a service's name from adding fields. A URI holds no quote of its own.
func quotedIfNeedBe(uri string) string {
	if strings.ContainsAny(uri, ",;=") {
		return `"` + uri + `"`
	}
	return uri
}

// dropClaimedIdentity also drops the spellings with underscores, which CGI and its heirs read as the same header.
func dropClaimedIdentity(header http.Header) {
	for name := range header {
		if len(name) == len(identityHeader) && strings.EqualFold(strings.ReplaceAll(name, "_", "-"), identityHeader) {
			delete(header, name)
		}
	}
}
