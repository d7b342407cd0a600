package proxy

import (
	"net/http"

	"github.com/legate-mesh/legate/connect"
	"github.com/legate-mesh/legate/internal/chain"
)

// answerProbe reports whether r was `legate explain` asking after the application, which
// hears only a connection. A caller that may send no request at all learns nothing.
func (p *Proxy) answerProbe(w http.ResponseWriter, r *http.Request, caller connect.Identity, port *inboundPort) bool {
	if r.Method != http.MethodOptions || r.RequestURI != "*" || r.Header.Get(chain.ProbeHeader) == "" || !p.service.MayRequest(caller) {
		return false
	}
	verdict := chain.ProbeNotListening
	if local, err := dialLocal(r.Context(), port.config.Load()); err == nil {
		_ = local.Close()
		verdict = chain.ProbeListening
	}
	w.Header().Set(chain.ProbeHeader, verdict)
	w.WriteHeader(http.StatusNoContent)
	return true
}
