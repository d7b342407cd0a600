package workload

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"syscall"

	"github.com/legate-mesh/legate/internal/model"
)

const loopback = "127.0.0.1"

// freePorts returns n different ports that nothing listens on.
func freePorts(n int) ([]int, error) {
	var held []net.Listener
	defer func() {
		for _, listener := range held {
			_ = listener.Close()
		}
	}()
	ports := make([]int, n)
	for i := range ports {
		listener, err := net.Listen("tcp", ":0")
		if err != nil {
			return nil, fmt.Errorf("finding a free port: %w", err)
		}
		held, ports[i] = append(held, listener), listener.Addr().(*net.TCPAddr).Port
	}
	return ports, nil
}

// requireFree refuses a port that another program listens on, and that would get the service's callers.
// Any other failure says nothing: the command may have a right to the port that this process lacks.
func requireFree(host string, port int) error {
	address := net.JoinHostPort(host, strconv.Itoa(port))
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("%s: %w: stop what listens there, or choose another port", address, syscall.EADDRINUSE)
	}
	if err == nil {
		_ = listener.Close()
	}
	return nil
}

func requireFreeUpstreams(def *model.ServiceDefinition) error {
	if !def.HasSidecar() {
		return nil
	}
	var errs []error
	for _, u := range def.Connect.SidecarService.Proxy.Upstreams {
		if err := requireFree(cmp.Or(u.LocalBindAddress, loopback), u.LocalBindPort); err != nil {
			errs = append(errs, fmt.Errorf("the upstream %q: %w", u.DestinationName, err))
		}
	}
	return errors.Join(errs...)
}

// taskIP is the node's address if this machine has it, so that other nodes
// reach the tasks. For a node on loopback, or an agent elsewhere, it is 127.0.0.1.
func taskIP(node model.Node) string {
	ip := net.ParseIP(node.Address)
	if ip == nil || ip.IsLoopback() {
		return loopback
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(node.Address, "0"))
	if err != nil {
		return loopback
	}
	_ = listener.Close()
	return node.Address
}
