package chain

// ProbeHeader on an `OPTIONS *` request asks an HTTP sidecar whether its service
// listens. The sidecar answers itself, with one of the values in the same header.
const (
	ProbeHeader       = "X-Legate-Probe"
	ProbeListening    = "listening"
	ProbeNotListening = "not-listening"
)
