package httpapi

import (
	"net/http"
	"strings"
	"time"

	"github.com/legate-mesh/legate/internal/document"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/ops/ca"
	"github.com/legate-mesh/legate/internal/pki"
)

const pemChainType = "application/pem-certificate-chain"

// CARoutes returns the routes of the mesh's CA. keeper is nil on a client.
func CARoutes(keeper *ca.Keeper, leaves *ca.Leaves) []Route {
	const configuration = "/v1/connect/ca/configuration"
	return []Route{
		{Method: http.MethodGet, Path: "/v1/connect/ca/roots", Place: ByConsistency, Access: Public, Read: readRoots, ContentType: rootsType},
		{Method: http.MethodGet, Path: "/v1/agent/connect/ca/roots", Place: OnAgent, Access: Public, Read: readRoots, ContentType: rootsType},
		{Method: http.MethodGet, Path: "/v1/agent/connect/ca/leaf/", Place: OnAgent, Access: Checked, Serve: func(r *Request) error {
			return serveLeaf(r, leaves)
		}},
		readRoute(configuration, Checked, func(*Request) (ops.Read[caConfigReply], error) {
			return ops.Map(ca.ReadConfiguration(), caConfigReplyOf), nil
		}),
		{Method: http.MethodPut, Path: configuration, Place: OnLeader, Access: Checked, Serve: func(r *Request) error {
			change, err := decodeCAChange(r)
			if err == nil {
				err = keeper.Configure(r.Context(), r.Caller, change)
			}
			if err == nil {
				r.WriteHeader(http.StatusOK)
			}
			return err
		}},
	}
}

func rootsType(r *Request) string {
	if asPEM, _ := r.Bool("pem"); asPEM {
		return pemChainType
	}
	return jsonType
}

func readRoots(r *Request) (ops.Read[[]byte], error) {
	asPEM, err := r.Bool("pem")
	if !asPEM {
		return asJSON(r, ops.Map(ca.Roots(), rootListOf)), err
	}
	return ops.Map(ca.Roots(), func(roots model.CARoots) (bundle []byte, _ error) {
		for _, root := range roots.Roots {
			bundle = append(bundle, root.Cert...)
		}
		return bundle, nil
	}), nil
}

type rootList struct {
	ActiveRootID string
	TrustDomain  string
	Roots        []rootReply
}

type rootReply struct {
	ID                  string
	Name                string
	SerialNumber        uint32 // its last bytes: a JSON number cannot hold it all
	SigningKeyID        string
	ExternalTrustDomain string
	NotBefore           time.Time
	NotAfter            time.Time
	RootCert            string
	IntermediateCerts   []string
	Active              bool
	PrivateKeyType      string
	PrivateKeyBits      int
	model.Indexes
}

func rootListOf(roots model.CARoots) (rootList, error) {
	list := rootList{ActiveRootID: roots.Active().ID, TrustDomain: roots.TrustDomain}
	for _, root := range roots.Roots {
		cert, err := pki.ParseCert(root.Cert)
		if err != nil {
			return list, err
		}
		reply := rootReply{
			ID: root.ID, Name: "Consul CA Root Cert", SigningKeyID: pki.Hex(cert.SubjectKeyId),
			ExternalTrustDomain: strings.TrimSuffix(roots.TrustDomain, ".consul"),
			NotBefore:           root.NotBefore, NotAfter: root.NotAfter,
			RootCert: root.Cert, IntermediateCerts: pki.CrossChain(roots.Roots, root),
			Active: root.ID == list.ActiveRootID, Indexes: root.Indexes,
		}
		for _, b := range cert.SerialNumber.Bytes() {
			reply.SerialNumber = reply.SerialNumber<<8 | uint32(b)
		}
		key := pki.SpecOf(cert.PublicKey)
		reply.PrivateKeyType, reply.PrivateKeyBits = key.Type, key.Bits
		list.Roots = append(list.Roots, reply)
	}
	return list, nil
}

type leafReply struct {
	SerialNumber  string
	CertPEM       string
	PrivateKeyPEM string
	Service       string
	ServiceURI    string
	ValidAfter    time.Time
	ValidBefore   time.Time
	model.Indexes
}

func serveLeaf(r *Request, leaves *ca.Leaves) error {
	leaf, held, err := leaves.Get(r.Context(), ca.LeafQuery{Service: r.Rest, Token: r.Caller.Token, After: r.Index, Until: r.Deadline})
	if err != nil {
		return err
	}
	r.SetIndex(leaf.Index)
	r.SetCache(held)
	r.Writer.Header().Set("Cache-Control", "no-store") // it holds a private key
	r.HTTP.Header.Del("Accept-Encoding")               // which no compression shrinks
	return r.JSON(leafReply{
		SerialNumber: leaf.SerialNumber, CertPEM: leaf.CertPEM, PrivateKeyPEM: leaf.PrivateKeyPEM,
		Service: r.Rest, ServiceURI: leaf.ServiceURI, ValidAfter: leaf.ValidAfter, ValidBefore: leaf.ValidBefore,
		Indexes: model.Indexes{CreateIndex: leaf.Index, ModifyIndex: leaf.Index},
	})
}

type caConfigReply struct {
	Provider string
	Config   struct {
		LeafCertTTL         string
		RootCertTTL         string
		IntermediateCertTTL string
		PrivateKeyType      string  `json:",omitempty"`
		PrivateKeyBits      int     `json:",omitempty"`
		RootCert            string  `json:",omitempty"`
		CSRMaxPerSecond     float64 `json:",omitempty"`
		CSRMaxConcurrent    int     `json:",omitempty"`
	}
	State                    map[string]string
	ForceWithoutCrossSigning bool
	model.Indexes
}

func caConfigReplyOf(c ca.Configuration) (caConfigReply, error) {
	reply := caConfigReply{Provider: model.BuiltInCA, State: c.TestState, Indexes: c.Indexes}
	shown := &reply.Config
	shown.LeafCertTTL, shown.RootCertTTL, shown.IntermediateCertTTL = lifetime(c.LeafCertTTL), lifetime(c.RootCertTTL), lifetime(c.IntermediateCertTTL)
	shown.PrivateKeyType, shown.PrivateKeyBits, shown.RootCert = c.PrivateKeyType, c.PrivateKeyBits, c.RootCert
	shown.CSRMaxPerSecond, shown.CSRMaxConcurrent = c.CSRMaxPerSecond, c.CSRMaxConcurrent
	return reply, nil
}

// lifetime writes whole hours as people do: 72h, not 72h0m0s.
func lifetime(d time.Duration) string { return strings.Replace(d.String(), "h0m0s", "h", 1) }

// decodeCAChange also takes the read-only fields, so that what was read can be written back.
func decodeCAChange(r *Request) (model.CAChange, error) {
	var body struct {
		Provider                 string
		Config                   *document.Node
		State                    map[string]string
		ForceWithoutCrossSigning bool
		model.Indexes
	}
	var change model.CAChange
	if err := r.Decode(&body); err != nil {
		return change, err
	}
	if body.Provider != model.BuiltInCA {
		return change, model.Invalid("unknown CA provider %.40q: set Provider to %q, the only one that Legate has", body.Provider, model.BuiltInCA)
	}
	if err := (document.Decoder{Weak: true}).Decode(body.Config, &change); err != nil {
		return change, model.Invalid("Request decode failed: Config: %w", err)
	}
	change.ForceWithoutCrossSigning = body.ForceWithoutCrossSigning
	return change, nil
}
