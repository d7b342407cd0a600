package tunnel

import (
	"errors"
	"fmt"
)

// A Fault is the kind of a refusal. Its words are part of the API.
type Fault string

// The faults.
const (
	NoTarget      Fault = "no such target"
	Offline       Fault = "node offline"
	PortBarred    Fault = "port not allowed"
	AddressBarred Fault = "address not allowed"
	Denied        Fault = "permission denied"
	NotListening  Fault = "nothing listening"
	Crowded       Fault = "too many tunnels"
	NoWebSocket   Fault = "no WebSocket"
	Unreachable   Fault = "cluster unreachable" // the way to the servers is down
	Malformed     Fault = "bad request"
)

// Passing reports whether the fault may go away with no change of settings.
func (f Fault) Passing() bool {
	return f == NoTarget || f == Offline || f == NotListening || f == Crowded || f == Unreachable
}

// Forbids reports whether the fault is a decision about access.
func (f Fault) Forbids() bool { return f == Denied || f == PortBarred || f == AddressBarred }

// A Refusal says why a tunnel was not opened, and what to do about it.
type Refusal struct {
	Fault   Fault  `cbor:"1,keyasint"`
	Message string `cbor:"2,keyasint"`
}

// Refuse returns a Refusal whose message starts with the fault's words.
func Refuse(fault Fault, format string, args ...any) error {
	return &Refusal{Fault: fault, Message: string(fault) + ": " + fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string { return r.Message }

// FaultOf returns the fault of the Refusal in err's chain, or "".
func FaultOf(err error) Fault {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.Fault
	}
	return ""
}
