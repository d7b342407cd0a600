package model

// InstanceIdentity is what a service claims to be. A node's key may change
// anything else about its services, but this takes a workload's token.
type InstanceIdentity struct {
	Name        string      `cbor:"1,keyasint"`
	Kind        ServiceKind `cbor:"2,keyasint,omitempty"`
	Destination string      `cbor:"3,keyasint,omitempty"` // of a proxy
}

// Identity returns what s claims to be.
func (s *Service) Identity() InstanceIdentity {
	return InstanceIdentity{Name: s.Service, Kind: s.Kind, Destination: s.Proxy.DestinationServiceName}
}

// Inventory lists the services and checks that the catalog has on a node,
// without the ones that the cluster itself keeps there.
type Inventory struct {
	// Floor rises with each restore of a snapshot.
	Floor    uint64                   `cbor:"1,keyasint,omitempty"`
	Services map[string]ListedService `cbor:"2,keyasint,omitempty"` // by ID
	Checks   []string                 `cbor:"3,keyasint,omitempty"`
}

// ListedService is a service in an Inventory.
type ListedService struct {
	Identity InstanceIdentity `cbor:"1,keyasint"`
	Tags     []string         `cbor:"2,keyasint,omitempty"` // only with EnableTagOverride
}

// SyncRequest is a batch of changes that an agent makes to its own node.
type SyncRequest struct {
	Services       []ServiceUpdate `cbor:"1,keyasint,omitempty"`
	Checks         []*Check        `cbor:"2,keyasint,omitempty"`
	RemoveServices []string        `cbor:"3,keyasint,omitempty"`
	RemoveChecks   []string        `cbor:"4,keyasint,omitempty"`
}

// Empty reports whether r changes nothing.
func (r *SyncRequest) Empty() bool {
	return len(r.Services)+len(r.Checks)+len(r.RemoveServices)+len(r.RemoveChecks) == 0
}

// ServiceUpdate writes one service.
type ServiceUpdate struct {
	Service *Service `cbor:"1,keyasint"`
	// Claim says that the service may be new to the catalog, or have a new
	// identity. Only then is Token sent, and an empty one is the anonymous token.
	Claim bool   `cbor:"2,keyasint,omitempty"`
	Token string `cbor:"3,keyasint,omitempty"`
	// KeepTags leaves the tags that the catalog has.
	KeepTags bool `cbor:"4,keyasint,omitempty"`
}

// SyncResponse names the services of a SyncRequest that are not in the
// catalog. All else in the request was applied.
type SyncResponse struct {
	// Unclaimed lists those that need a claim and came with none.
	Unclaimed []string `cbor:"1,keyasint,omitempty"`
	// Refused lists those whose claim failed.
	Refused []Refusal `cbor:"2,keyasint,omitempty"`
}

// Refusal says why a service was not admitted.
type Refusal struct {
	ServiceID    string `cbor:"1,keyasint"`
	Reason       string `cbor:"2,keyasint"`
	UnknownToken bool   `cbor:"3,keyasint,omitempty"`
}
