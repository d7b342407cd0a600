package ca

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net/netip"
	"time"

	"github.com/legate-mesh/legate/internal/config"
	"github.com/legate-mesh/legate/internal/leaf"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/retry"
	"github.com/legate-mesh/legate/internal/telemetry"
)

// agentSlot is the agent's place in the cache. No service can have this name.
const agentSlot = "\x00agent"

// KeepAgentCertificate gets this client its certificate under auto_encrypt, and
// hands it and each successor to install until ctx ends.
func (l *Leaves) KeepAgentCertificate(ctx context.Context, settings config.AutoEncrypt, install func(*tls.Certificate), log *slog.Logger) {
	wanted := model.AgentSignRequest{DNSNames: settings.DNSSANs}
	for _, text := range settings.IPSANs {
		ip, _ := netip.ParseAddr(text) // config has checked it
		wanted.IPs = append(wanted.IPs, ip)
	}
	request := leaf.Request{Name: agentSlot, Sign: func(ctx context.Context, publicKey []byte) (model.SignedLeaf, error) {
		wanted.PublicKey = publicKey
		return signAgent.Do(ctx, l.calls, wanted)
	}}
	next := func() error {
		found, err := l.await(ctx, time.Time{}, request, func() (<-chan struct{}, error) { return nil, nil })
		if err != nil {
			return err
		}
		certificate, err := tls.X509KeyPair([]byte(found.CertPEM), []byte(found.PrivateKeyPEM))
		if err == nil {
			install(&certificate)
			request.Holds = found.Index
		}
		return err
	}

	var trouble telemetry.Trouble
	var backoff retry.Backoff
	for {
		_, moved := l.relay.Position()
		switch err := next(); {
		case ctx.Err() != nil:
			return
		case err == nil:
			trouble = telemetry.Trouble{}
			backoff.Reset()
		case model.IsPassing(err): // the link has its own words for that
			backoff.Wait(ctx)
		default:
			if trouble.Changed(err) {
				log.Error("auto_encrypt cannot get this agent a certificate for HTTPS", "error", err)
			}
			// The cure is a restart of the servers. A client of a follower may not notice one.
			select {
			case <-ctx.Done():
			case <-moved:
			case <-time.After(longestSleep):
			}
		}
	}
}
