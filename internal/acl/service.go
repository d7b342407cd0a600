package acl

import "github.com/legate-mesh/legate/internal/model"

// ToClaim returns what it takes to register a service with this identity. A
// proxy receives its destination's traffic, so it needs the right to that too.
func ToClaim(identity model.InstanceIdentity) []Permission {
	if identity.Destination == "" {
		return []Permission{Service.Write(identity.Name)}
	}
	return []Permission{Service.Write(identity.Name), Service.Write(identity.Destination)}
}

// ToActAs returns the permissions that the named service's identity grants.
func ToActAs(service string) []Permission {
	return []Permission{Service.Write(service), Service.Write(service + model.SidecarSuffix), Service.ReadAll(), Node.ReadAll()}
}
