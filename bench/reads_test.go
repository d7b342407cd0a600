//go:build bench

package bench

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/legate-mesh/legate/e2e/harness"
)

// The usual catalog: 5,000 instances, 100 of each service.
const nodes, services, perService = 500, 50, 100

// instanceMark begins with a rare byte. With its quote, the search costs the generator as much as the answer costs Legate.
const instanceMark = `Port":8080`

func healthRead(t *testing.T, p product) []float64 {
	cluster := p.start(t, 1, 0, true)
	server := cluster.Servers[0]
	seed(t, server, nodes, services, perService)
	token := newToken(t, server, "reader", discoveryRules)
	return []float64{cpuEach(t, cluster, 8, func(_, n int) error {
		_, err := request(t.Context(), server, "GET", fmt.Sprintf("/v1/health/service/svc-%d?passing", n%services), token, "", holds(instanceMark, perService))
		return err
	})}
}

func dnsQueries(t *testing.T, p product) (figures []float64) {
	const workers = 8
	cluster := p.start(t, 1, 0, false)
	seed(t, cluster.Servers[0], 100, 100, 5)
	var sockets [workers]*dns.Conn
	for i := range sockets {
		socket, err := dns.Dial("udp", cluster.Servers[0].DNSAddr())
		harness.Check(t, err)
		t.Cleanup(func() { _ = socket.Close() })
		sockets[i] = socket
	}
	for _, kind := range []uint16{dns.TypeA, dns.TypeSRV} {
		figures = append(figures, cpuEach(t, cluster, workers, func(worker, n int) error {
			question := new(dns.Msg).SetQuestion(fmt.Sprintf("svc-%d.service.consul.", n%100), kind)
			answer, _, err := new(dns.Client).ExchangeWithConn(question, sockets[worker])
			if err == nil && (len(answer.Answer) != 3 || slices.ContainsFunc(answer.Answer, func(r dns.RR) bool { return !leadsTo(r, kind, n%100) })) {
				err = fmt.Errorf("want three of the service's records, got %v", answer)
			}
			return err
		}))
	}
	return figures
}

// leadsTo reports whether record is of kind, and names one of the five nodes that dnsQueries gave a service.
func leadsTo(record dns.RR, kind uint16, service int) bool {
	node := -1
	switch r := record.(type) {
	case *dns.A:
		node = int(r.A[len(r.A)-1]) - 1
	case *dns.SRV:
		name, _, _ := strings.Cut(strings.TrimPrefix(r.Target, "node-"), ".")
		if number, err := strconv.Atoi(name); err == nil && r.Port == 8080 {
			node = number
		}
	}
	return record.Header().Rrtype == kind && node >= 0 && node/5 == service%20
}

func newLeaves(t *testing.T, p product) []float64 {
	cluster := p.start(t, 1, 1, false)
	return []float64{cpuEach(t, cluster, 8, func(_, n int) error {
		name := fmt.Sprint("leaf-", n)
		_, err := request(t.Context(), cluster.Clients[0], "GET", "/v1/agent/connect/ca/leaf/"+name, "", "", holds("/svc/"+name+`"`, 1))
		return err
	})}
}

func authorize(t *testing.T, p product) []float64 {
	const intentions = 200
	cluster := p.start(t, 1, 1, false)
	client := cluster.Clients[0]
	actions := [2]string{"allow", "deny"}
	spread(t, 8, intentions, func(i int) error {
		_, err := call(client, "POST", "/v1/connect/intentions", "", fmt.Sprintf(`{"SourceName":"s-%d","DestinationName":"db","SourceType":"consul","Action":%q}`, i, actions[i%2]))
		return err
	})
	domain := strings.ToLower(harness.Decode[struct{ TrustDomain string }](client.Get("/v1/agent/connect/ca/roots")).TrustDomain)
	return []float64{cpuEach(t, cluster, 8, func(_, n int) error {
		body := fmt.Sprintf(`{"Target":"db","ClientCertURI":"spiffe://%s/ns/default/dc/dc1/svc/s-%d"}`, domain, n%intentions)
		_, err := request(t.Context(), client, "POST", "/v1/agent/connect/authorize", "", body, holds(fmt.Sprintf(`"Authorized":%t`, n%2 == 0), 1))
		return err
	})}
}

func serverMemory(t *testing.T, p product) []float64 {
	cluster := p.start(t, 1, 0, false)
	seed(t, cluster.Servers[0], 2000, 200, perService)
	_, err := request(t.Context(), cluster.Servers[0], "GET", "/v1/health/service/svc-199", "", "", holds(instanceMark, perService))
	harness.Check(t, err)
	atOnce, rested := memoryAtRest(t, processesOf(cluster.Servers))
	profile(t, agentsOf(cluster), heapProfile)()
	return []float64{atOnce, rested}
}
