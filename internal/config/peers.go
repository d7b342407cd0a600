package config

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// joinAddresses returns the agents that a join key lists, without repeats.
func (l *loader) joinAddresses(key string, written []string) []string {
	var addresses []string
	discovers := false
	for _, entry := range written {
		// Such an entry may hold cloud credentials, so it is never quoted.
		if strings.Contains(entry, "provider=") {
			discovers = true
			continue
		}
		for _, word := range l.expand(key, entry) {
			if _, _, err := splitHostPort(word); err != nil {
				l.check(key, err)
			} else if !slices.Contains(addresses, word) {
				addresses = append(addresses, word)
			}
		}
	}
	const unsupported = "cloud auto-join (provider=...) is not supported"
	switch {
	case discovers && len(addresses) == 0 && l.JoinToken == "":
		l.fail(key, "%s, so this agent could never join: list the servers' addresses or a DNS name for them, or use a join token", unsupported)
	case discovers:
		l.warn(key, "%s; that entry is ignored", unsupported)
	}
	return addresses
}

// recursorAddresses returns each recursor as HOST:PORT.
func (l *loader) recursorAddresses(written []string) []string {
	var addresses []string
	for _, entry := range written {
		for _, word := range l.expand("recursors", entry) {
			host, port, err := splitHostPort(word)
			if err != nil {
				l.check("recursors", err)
				continue
			}
			if ip, err := netip.ParseAddr(host); err == nil && ip.IsUnspecified() {
				l.fail("recursors", "cannot be %s: give a DNS server's own address", host)
			}
			if port == "" {
				port = "53"
			}
			if address := net.JoinHostPort(host, port); !slices.Contains(addresses, address) {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses
}

// splitHostPort reads HOST or HOST:PORT. The port is empty if there is none.
func splitHostPort(address string) (host, port string, err error) {
	if ip, err := parseIP(address); err == nil {
		return ip.String(), "", nil
	}
	host = address
	if strings.Contains(address, ":") {
		if host, port, err = net.SplitHostPort(address); err == nil {
			_, err = strconv.ParseUint(port, 10, 16)
		}
	}
	if err != nil || host == "" || strings.ContainsAny(host, "/,") {
		return "", "", fmt.Errorf("%.80q is not an address: write one HOST or HOST:PORT in each entry", address)
	}
	return host, port, nil
}
