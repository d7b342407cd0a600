package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/pki"
	"github.com/legate-mesh/legate/internal/tlsconf"
)

func tlsCommands() []Command {
	const example = "legate tls ca create\nlegate tls cert create -server -dc=dc1"
	return []Command{
		{Name: "tls", Synopsis: "Make a CA and certificates for agents' TLS", Example: example},
		{Name: "tls ca", Synopsis: "Make a certificate authority", Example: "legate tls ca create"},
		{Name: "tls cert", Synopsis: "Make certificates", Example: "legate tls cert create -server"},
		{
			Name:     "tls ca create",
			Synopsis: "Write a new CA's certificate and key",
			Help:     "The files are DOMAIN-agent-ca.pem and DOMAIN-agent-ca-key.pem, in the current directory. Neither is ever overwritten.",
			Example:  "legate tls ca create",
			Setup:    setUpCACreate,
		},
		{
			Name:     "tls cert create",
			Synopsis: "Write a certificate and key for a server, a client or the command line",
			Help:     "The files are DC-ROLE-DOMAIN-N.pem and DC-ROLE-DOMAIN-N-key.pem, in the current directory, with the first N that is free.",
			Example:  "legate tls cert create -server -additional-dnsname=legate.example.com",
			Setup:    setUpCertCreate,
		},
	}
}

func setUpCACreate(f *Flags) Action {
	days := f.Int("days", 5*365, "The `number` of days for which the CA is valid.")
	domain := f.String("domain", "consul", "The cluster's `domain`.")
	name := f.String("common-name", "", "The CA's common `name`.")
	clusterID := f.String("cluster-id", "", "The cluster's `UUID`, to name its trust domain in the CA.")
	constrain := f.Bool("name-constraint", false, "Let the CA sign only localhost and names in -domain.")
	permitted := f.Strings("additional-name-constraint", "A further `domain` that -name-constraint permits.")
	return func(_ context.Context, c *Console, _ []string) error {
		notAfter, err := expiryIn(*days)
		if err = cmp.Or(err, checkFileNamePart("domain", *domain)); err != nil {
			return err
		}
		request := tlsconf.CARequest{Name: cmp.Or(*name, "Legate Agent CA "+rand.Text()), NotAfter: notAfter}
		if *constrain {
			request.PermittedDomains = append(*permitted, *domain, "localhost")
		} else if len(*permitted) > 0 {
			return Usagef("-additional-name-constraint needs -name-constraint")
		}
		if model.IsID(*clusterID) {
			request.URIs = []*url.URL{{Scheme: "spiffe", Host: pki.TrustDomain(*clusterID)}}
		} else if *clusterID != "" {
			return Usagef("-cluster-id must be a UUID")
		}
		ca, err := tlsconf.NewCA(request)
		if err != nil {
			return err
		}
		return savePair(c, *domain+"-agent-ca", ca)
	}
}

// certFlags are the flags of `tls cert create`.
type certFlags struct {
	server, client, cli         bool
	days                        int
	dc, domain, node, ca, caKey string
	names, addresses            *[]string
}

func setUpCertCreate(f *Flags) Action {
	o := new(certFlags)
	f.BoolVar(&o.server, "server", false, "Make a server's certificate.")
	f.BoolVar(&o.client, "client", false, "Make a client agent's certificate.")
	f.BoolVar(&o.cli, "cli", false, "Make a certificate for the command line.")
	f.IntVar(&o.days, "days", 365, "The `number` of days for which the certificate is valid.")
	f.StringVar(&o.dc, "dc", "dc1", "The datacenter's `name`.")
	f.StringVar(&o.domain, "domain", "consul", "The cluster's `domain`.")
	f.StringVar(&o.node, "node", "", "The server's node `name`, to add NAME.server.DC.DOMAIN.")
	f.StringVar(&o.ca, "ca", "", "The CA's certificate `file`. Default: DOMAIN-agent-ca.pem.")
	f.StringVar(&o.caKey, "key", "", "The CA's key `file`. Default: DOMAIN-agent-ca-key.pem.")
	o.names = f.Strings("additional-dnsname", "A DNS `name` besides localhost.")
	o.addresses = f.Strings("additional-ipaddress", "An IP `address` besides 127.0.0.1.")
	return func(_ context.Context, c *Console, _ []string) error { return o.create(c) }
}

func (o *certFlags) create(c *Console) error {
	role, request, err := o.request()
	if err != nil {
		return err
	}
	caFile, keyFile := cmp.Or(o.ca, o.domain+"-agent-ca.pem"), cmp.Or(o.caKey, o.domain+"-agent-ca-key.pem")
	caCert, certErr := tlsconf.ReadPEM(caFile)
	caKey, keyErr := tlsconf.ReadPEM(keyFile)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return fmt.Errorf("reading the CA: %w (run `%s tls ca create` first, or give -ca and -key)", err, c.Program)
	}
	issued, err := tlsconf.Pair{Cert: string(caCert), Key: string(caKey)}.Issue(request)
	if err != nil {
		return err
	}
	if o.server {
		c.Println("==> WARNING: whoever holds a server's certificate can join as a server, and so\n" +
			"    read every secret of the cluster. Keep its key on that server only.")
	}
	c.Printf("==> Using %s and %s\n", caFile, keyFile)
	for n := 0; ; n++ {
		if stem := fmt.Sprintf("%s-%s-%s-%d", o.dc, role, o.domain, n); takenFile(stem) == "" {
			return savePair(c, stem, issued)
		}
	}
}

func (o *certFlags) request() (role string, request tlsconf.CertRequest, err error) {
	switch [...]bool{o.server, o.client, o.cli} {
	case [...]bool{true, false, false}:
		role = "server"
	case [...]bool{false, true, false}:
		role = "client"
	case [...]bool{false, false, true}:
		role = "cli"
	default:
		return "", request, Failf(1, "Please provide either -server, -client, or -cli")
	}
	request.NotAfter, err = expiryIn(o.days)
	if err = cmp.Or(err, checkFileNamePart("dc", o.dc), checkFileNamePart("domain", o.domain)); err != nil {
		return "", request, err
	}
	name := role + "." + o.dc + "." + o.domain
	request.DNSNames, request.ClientOnly = slices.Concat([]string{name, "localhost"}, *o.names), o.cli
	if o.node != "" {
		if !o.server {
			return "", request, Usagef("-node requires -server")
		}
		request.DNSNames = append(request.DNSNames, o.node+"."+name)
	}
	for _, text := range append([]string{"127.0.0.1"}, *o.addresses...) {
		ip := net.ParseIP(strings.TrimSpace(text))
		if ip == nil {
			return "", request, Usagef("-additional-ipaddress %q is not an IP address", text)
		}
		request.IPs = append(request.IPs, ip)
	}
	return role, request, nil
}

func expiryIn(days int) (time.Time, error) {
	if days < 1 || days > 100*366 {
		return time.Time{}, Usagef("-days must be from 1 to 36600")
	}
	return time.Now().AddDate(0, 0, days), nil
}

func checkFileNamePart(flag, value string) error {
	if value == "" || strings.ContainsAny(value, `/\ `) {
		return Usagef("-%s %q must be a DNS name", flag, value)
	}
	return nil
}

// takenFile returns the one of a pair's two files that exists, or "".
func takenFile(stem string) string {
	for _, path := range []string{stem + ".pem", stem + "-key.pem"} {
		if _, err := os.Lstat(path); err == nil {
			return path
		}
	}
	return ""
}

// savePair writes both files or neither, and never over another.
func savePair(c *Console, stem string, pair tlsconf.Pair) error {
	if path := takenFile(stem); path != "" {
		return Failf(1, "%s already exists.", path)
	}
	certFile, keyFile := stem+".pem", stem+"-key.pem"
	if err := writeNewFile(keyFile, pair.Key, 0o600); err != nil {
		return err
	}
	if err := writeNewFile(certFile, pair.Cert, 0o644); err != nil {
		return errors.Join(err, os.Remove(keyFile))
	}
	c.Printf("==> Saved %s\n==> Saved %s\n", certFile, keyFile)
	return nil
}

func writeNewFile(path, text string, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
