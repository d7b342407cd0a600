package dns

import (
	"math"
	"strings"
	"time"

	"github.com/legate-mesh/legate/internal/config"
)

// settings is the part of the configuration that DNS uses. A reload replaces it whole.
type settings struct {
	config.DNS
	datacenter string
	domains    []string // in lower case with a final dot, the longer first
	mainDomain string
	recursors  []string
}

func newSettings(c *config.Config) *settings {
	s := &settings{DNS: c.DNS, datacenter: c.Datacenter, domains: []string{c.Domain}, mainDomain: c.Domain, recursors: c.Recursors}
	if len(c.AltDomain) > len(c.Domain) {
		s.domains = []string{c.AltDomain, c.Domain}
	} else if c.AltDomain != "" {
		s.domains = append(s.domains, c.AltDomain)
	}
	s.ServiceTTL = make(map[string]time.Duration, len(c.DNS.ServiceTTL))
	for pattern, ttl := range c.DNS.ServiceTTL {
		s.ServiceTTL[strings.ToLower(pattern)] = ttl
	}
	return s
}

// serviceTTL returns the TTL that is set for a service by name, or else by its longest wildcard.
func (s *settings) serviceTTL(service string) uint32 {
	service = strings.ToLower(service)
	if ttl, ok := s.ServiceTTL[service]; ok {
		return seconds(ttl)
	}
	var best time.Duration
	longest := -1
	for pattern, ttl := range s.ServiceTTL {
		if prefix, wild := strings.CutSuffix(pattern, "*"); wild && len(prefix) > longest && strings.HasPrefix(service, prefix) {
			best, longest = ttl, len(prefix)
		}
	}
	return seconds(best)
}

// seconds returns d as a TTL, which RFC 2181 keeps within 31 bits.
func seconds(d time.Duration) uint32 { return uint32(min(max(d/time.Second, 0), math.MaxInt32)) }
