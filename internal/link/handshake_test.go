package link

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/legate-mesh/legate/internal/model"
)

const serverName = "server.dc1.consul"

// operator returns TLS files from a new CA: one certificate for key, with name in it.
func operator(t *testing.T, key crypto.Signer, name string) func() (*tls.Certificate, *x509.CertPool) {
	t.Helper()
	ca, err := NewClusterCA()
	check(t, err)
	root, err := x509.ParseCertificate(ca.Certificate)
	check(t, err)
	leaf := template(name)
	leaf.DNSNames = []string{name}
	der, err := x509.CreateCertificate(rand.Reader, leaf, root, key.Public(), ed25519.NewKeyFromSeed(ca.Seed))
	check(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(root)
	return func() (*tls.Certificate, *x509.CertPool) {
		return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, roots
	}
}

func fixed(key string) func() []byte { return func() []byte { return []byte(key) } }

func TestEachEndLearnsWhichProofsWereGood(t *testing.T) {
	ecKey, err := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	check(t, err)
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	token, _ := sampleToken(t)
	all := Secrets{Encrypt: []byte("a"), Management: fixed("m"), Operator: operator(t, ecKey, serverName), ServerName: serverName}
	others := Secrets{Encrypt: []byte("b"), Management: fixed("n"), Operator: operator(t, ecKey, serverName), ServerName: serverName}
	byRSA := Secrets{Operator: operator(t, rsaKey, "client.dc1.consul"), ServerName: serverName}
	byEd25519 := Secrets{Operator: operator(t, ed25519.NewKeyFromSeed(NewSeed()), serverName), ServerName: serverName}
	certificate, roots := all.Operator()
	borrowed := Secrets{Operator: func() (*tls.Certificate, *x509.CertPool) {
		return &tls.Certificate{Certificate: certificate.Certificate, PrivateKey: rsaKey}, nil
	}}
	checking := Secrets{Operator: func() (*tls.Certificate, *x509.CertPool) { return nil, roots }}

	everything := Shown{Encrypt: true, Management: true, Certificate: true, ServerName: true}
	for name, c := range map[string]struct {
		dialer, acceptor     Secrets
		byDialer, byAcceptor Shown
	}{
		"nothing":                       {},
		"the same secrets":              {all, all, everything, everything},
		"other secrets":                 {others, all, Shown{}, Shown{}},
		"a token":                       {Secrets{Token: token}, all, Shown{Token: token.Key()}, Shown{}},
		"a client's RSA certificate":    {byRSA, byRSA, Shown{Certificate: true}, Shown{Certificate: true}},
		"an Ed25519 certificate":        {byEd25519, byEd25519, Shown{Certificate: true, ServerName: true}, Shown{Certificate: true, ServerName: true}},
		"a certificate without its key": {borrowed, checking, Shown{}, Shown{}},
	} {
		t.Run(name, func(t *testing.T) {
			dialer, acceptor := newSelf(t, c.dialer), newSelf(t, c.acceptor)
			dialled, accepted := overPipe(t, dialer, acceptor, nil)
			accepted.Remote.Shown.CertificateFault, dialled.Remote.Shown.CertificateFault = "", ""
			if accepted.Remote.Shown != c.byDialer || dialled.Remote.Shown != c.byAcceptor {
				t.Errorf("the dialer showed %+v and the acceptor %+v", accepted.Remote.Shown, dialled.Remote.Shown)
			}
			if accepted.Remote.Key != dialer.Identity.Key() || dialled.Remote.Key != acceptor.Identity.Key() {
				t.Error("an end has the other's key wrong")
			}
		})
	}
}

func TestAProofCanBeNeitherReplayedNorReflected(t *testing.T) {
	token, _ := sampleToken(t)
	secrets := Secrets{Token: token, Encrypt: []byte("a"), Management: fixed("m"), Operator: operator(t, ed25519.NewKeyFromSeed(NewSeed()), serverName)}
	first, _ := overPipe(t, newSelf(t, Secrets{}), newSelf(t, Secrets{}), nil)
	second, _ := overPipe(t, newSelf(t, Secrets{}), newSelf(t, Secrets{}), nil)
	proved, err := secrets.prove(challenge(first.binding, true))
	check(t, err)
	if shown := secrets.check(proved, challenge(first.binding, true)); shown.Token.IsZero() || !shown.Encrypt || !shown.Management || !shown.Certificate {
		t.Fatalf("in their own session the proofs show only %+v", shown)
	}
	for name, other := range map[string][]byte{"another session": challenge(second.binding, true), "the other direction": challenge(first.binding, false)} {
		if shown := secrets.check(proved, other); !shown.Token.IsZero() || shown.Encrypt || shown.Management || shown.Certificate {
			t.Errorf("in %s the proofs show %+v", name, shown)
		}
	}
	if reply, err := secrets.reply(challenge(first.binding, false), Shown{}); err != nil || reply.Encrypt != nil || reply.Management != nil {
		t.Errorf("a stranger is given %+v, %v", reply, err)
	}
}

func TestOnlyTheClusterCAMakesAServerOfItsCluster(t *testing.T) {
	ca, err := NewClusterCA()
	check(t, err)
	server, other := newSelf(t, Secrets{}), newSelf(t, Secrets{})
	chain, err := server.Identity.ServerChain(ca)
	check(t, err)
	check(t, server.Identity.ShowChain(chain))
	if dialled, accepted := overPipe(t, other, server, nil); dialled.Remote.Cluster != FingerprintOf(ca) || !accepted.Remote.Cluster.IsZero() {
		t.Errorf("the server is of %s, and the other of %s", dialled.Remote.Cluster, accepted.Remote.Cluster)
	}
	if other.Identity.ShowChain(chain) == nil {
		t.Error("another key's certificate was taken")
	}
	if other.Identity.ShowChain([][]byte{other.Identity.shown.Load().Certificate[0], ca.Certificate}) == nil {
		t.Error("a certificate that merely comes with the CA's was taken")
	}
}

func TestUnfinishedHandshakesAreBoundedInNumberAndTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := NewQueue("test")
		serve(t, newSelf(t, Secrets{}), queue)
		start := time.Now()
		closedAfter := make([]chan time.Duration, maxHandshakes+1)
		for i := range closedAfter {
			near, far := net.Pipe()
			queue.Offer(t.Context(), far)
			closedAfter[i] = make(chan time.Duration, 1)
			go func() {
				_, _ = io.Copy(io.Discard, near)
				closedAfter[i] <- time.Since(start)
			}()
			time.Sleep(time.Millisecond)
		}
		for i, closed := range closedAfter {
			want := model.HandshakeTimeout + time.Duration(i)*time.Millisecond
			if i == 0 {
				want = maxHandshakes * time.Millisecond
			}
			if got := <-closed; got != want {
				t.Errorf("connection %d was closed after %s, want %s", i, got, want)
			}
		}
	})
}

// No dialer has got through TLS when the gate fills, and each takes a long round trip to.
func TestAFullGateDropsNoDialerThatIsOnItsWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := gate{pending: make(map[*wire]time.Time), freed: make(chan struct{}, 1)}
		var handshakes sync.WaitGroup
		for i := range 10 * maxHandshakes {
			_, carrier := net.Pipe()
			w := newWire(carrier)
			g.enter(t.Context(), w)
			handshakes.Go(func() {
				time.Sleep(helloPatience / 2)
				answer(w)
				time.Sleep(replyPatience / 2)
				w.deciding.Store(true)
				time.Sleep(2 * rushPatience) // as during an election
				if w.SetDeadline(time.Time{}) != nil {
					t.Errorf("connection %d was dropped", i)
				}
				g.leave(w)
			})
		}
		handshakes.Wait()
	})
}

// answer notes that the gate's end has answered a hello.
func answer(w *wire) {
	w.wrote.Store(int64(time.Since(w.opened)))
	w.spoken.Store(true)
}

func TestABacklogOfStalledHandshakesKeepsNoNodeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := gate{pending: make(map[*wire]time.Time), freed: make(chan struct{}, 1)}
		began := time.Now()
		for range 4096 { // Linux's longest backlog, by default
			_, carrier := net.Pipe()
			w := newWire(carrier)
			g.enter(t.Context(), w)
			answer(w)
		}
		if waited := time.Since(began); waited >= model.HandshakeTimeout {
			t.Errorf("the last in the backlog waited for %s", waited)
		}
	})
}
