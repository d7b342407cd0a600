package config

import (
	"net"
	"net/netip"
	"os"
)

// machine is what Load asks of the host. Tests describe hosts of their own.
type machine struct {
	name      func() (string, error)
	addresses func() ([]netip.Addr, error)
}

func thisMachine() machine { return machine{name: os.Hostname, addresses: interfaceAddresses} }

// interfaceAddresses returns the addresses of the interfaces that are up, in the system's order.
func interfaceAddresses() ([]netip.Addr, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var found []netip.Addr
	for _, device := range interfaces {
		if device.Flags&net.FlagUp == 0 {
			continue
		}
		addresses, err := device.Addrs()
		if err != nil {
			return nil, err
		}
		for _, address := range addresses {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil {
				found = append(found, prefix.Addr())
			}
		}
	}
	return found, nil
}
