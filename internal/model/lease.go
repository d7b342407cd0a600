package model

import "time"

const (
	// LeaseTTL is how long a leased token or registration outlives its last renewal.
	// It is as long as it can be while both go within 15 s of their holder's death.
	LeaseTTL = 13 * time.Second
	// LeaseRenewal is how often a holder renews.
	LeaseRenewal = time.Second
	// MaxLeasedTokens bounds the leased tokens of one parent.
	MaxLeasedTokens = 4096
)

// TokenLeaseRequest asks for a token with one service's identity, as a child of the caller's.
type TokenLeaseRequest struct {
	Service string
	// Key is a random UUID of the caller's. The same parent, service and key give
	// the same token, so a request may be repeated and a lapsed token made again.
	Key         string
	Description string `json:",omitempty"`
}

// Validate checks the request's form.
func (r TokenLeaseRequest) Validate() error {
	const maxDescription = 1024
	switch {
	case !IsID(r.Key):
		return Invalid("the lease's Key is not a UUID: make a random one, and keep it to ask for the same token again")
	case len(r.Description) > maxDescription:
		return TooLarge("the lease's Description is %d bytes, over the fixed limit of %d", len(r.Description), maxDescription)
	}
	return ValidateServiceIdentity(r.Service)
}
