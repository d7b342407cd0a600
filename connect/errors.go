package connect

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/legate-mesh/legate/internal/apiclient"
)

// The errors of this package. Test for them with errors.Is.
var (
	// ErrMeshOff means that the servers run with connect.enabled = false.
	ErrMeshOff = errors.New("the service mesh is off")
	// ErrPermission means that the token may not act as the service.
	ErrPermission = errors.New("the ACL token may not act as this service")
	// ErrUnknownToken means that the token was deleted, has expired or never existed.
	ErrUnknownToken = errors.New("the ACL token does not exist")
	// ErrAgent means that the agent could not be reached, or could not answer.
	ErrAgent = errors.New("the agent did not give the service its identity")

	// ErrNoInstances means that a target has no healthy instance in the mesh.
	ErrNoInstances = errors.New("no healthy instance in the mesh")
	// ErrDenied means that the intentions do not allow a caller.
	ErrDenied = errors.New("denied by the intentions")
	// ErrClosed means that the Service was closed.
	ErrClosed = errors.New("the service is closed")
)

// A SetupError says why a program cannot act as a service, and what to do about it.
type SetupError struct {
	Service string
	Kind    error // ErrMeshOff, ErrPermission, ErrUnknownToken or ErrAgent
	Cure    string
	Cause   error // what the agent said
}

func (e *SetupError) Error() string {
	return fmt.Sprintf("service %q: %v: %s (%v)", e.Service, e.Kind, e.Cure, e.Cause)
}

// Unwrap returns the Kind and the Cause.
func (e *SetupError) Unwrap() []error { return []error{e.Kind, e.Cause} }

func setupError(service string, cause error) error {
	e := &SetupError{Service: service, Cause: cause}
	switch {
	case apiclient.IsMeshOff(cause):
		e.Kind, e.Cure = ErrMeshOff, "set connect.enabled = true on the servers and restart them"
	case apiclient.IsUnknownToken(cause):
		e.Kind, e.Cure = ErrUnknownToken, "put a live token in LEGATE_HTTP_TOKEN or CONSUL_HTTP_TOKEN"
	case apiclient.Status(cause) == http.StatusForbidden:
		e.Kind = ErrPermission
		e.Cure = fmt.Sprintf("use one with service:write on it, as from `legate acl token create -service-identity %s`", service)
	default:
		e.Kind, e.Cure = ErrAgent, "check that it runs and has a leader"
	}
	return e
}
