package connect

import (
	"crypto/tls"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// ServerTLSConfig has no second check after the handshake, as a Listener has.
func TestAResumedHandshakeEndsWithEitherCertificateOrADeny(t *testing.T) {
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		for name, tt := range map[string]struct {
			webAge, dbAge, wait time.Duration // a leaf lasts for an hour
			deny, admits        bool
		}{
			"nothing changed":    {wait: 40 * time.Minute, admits: true},
			"a deny":             {deny: true},
			"the caller expired": {webAge: 30 * time.Minute, wait: 40 * time.Minute},
			"the callee expired": {dbAge: 30 * time.Minute, wait: 40 * time.Minute},
		} {
			t.Run(tls.VersionName(version)+"/"+name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					root := newRoot(t, 48*time.Hour)
					db, web := offlineService(t, root, "db"), offlineService(t, root, "web")
					time.Sleep(tt.webAge + tt.dbAge)
					if tt.webAge > 0 {
						db.keys.setLeaf(issue(t, root, identity("db")))
					} else {
						web.keys.setLeaf(issue(t, root, identity("web")))
					}
					config := web.ClientTLSConfig("db")
					config.MaxVersion, config.ClientSessionCache = version, tls.NewLRUClientSessionCache(1)
					greet := func() (resumed bool, err error) {
						near, far := bufferedPipe()
						defer func() { _ = near.Close() }()
						check(t, near.SetDeadline(time.Now().Add(time.Second)))
						go func() {
							_, _ = tls.Server(far, db.ServerTLSConfig()).Write([]byte("!"))
							_ = far.Close()
						}()
						conn := tls.Client(near, config)
						_, err = io.ReadFull(conn, make([]byte, 1))
						return conn.ConnectionState().DidResume, err
					}
					_, err := greet()
					check(t, err)
					time.Sleep(tt.wait)
					if tt.deny {
						db.callers.setPolicy(denying("db", "web"))
					}
					if resumed, err := greet(); (err == nil) != tt.admits || tt.admits && !resumed {
						t.Errorf("resumed = %v, %v; want admitted = %v", resumed, err, tt.admits)
					} else if err != nil && !strings.Contains(err.Error(), "certificate") {
						t.Errorf("it was refused with %v", err)
					}
				})
			})
		}
	}
}

func TestEveryConnectionsKeysGoBackToMLKEM(t *testing.T) {
	root := newRoot(t, 48*time.Hour)
	db, web := offlineService(t, root, "db"), offlineService(t, root, "web")
	for _, step := range []struct {
		name    string
		before  func()
		dials   int
		resumed bool
		curve   tls.CurveID
	}{
		{"the first", func() {}, 1, false, tls.X25519MLKEM768},
		{"the second", func() {}, 1, true, tls.X25519},
		{"the third", func() {}, 1, true, tls.X25519},
		{"one whose session the peer has lost", func() { db.keys.setLeaf(issue(t, root, identity("db"))) }, 2, false, tls.X25519MLKEM768},
		{"the one after it", func() {}, 1, true, tls.X25519},
	} {
		step.before()
		dials := 0
		conn, err := web.secure(t.Context(), instance{service: "db", address: "db"}, nil, func() (net.Conn, error) {
			dials++
			near, far := bufferedPipe()
			go func() {
				_, _ = tls.Server(far, db.ServerTLSConfig()).Write([]byte("!"))
				_ = far.Close()
			}()
			return near, nil
		})
		check(t, err)
		_, err = io.ReadAll(conn) // which takes in the ticket
		check(t, err)
		if state := conn.ConnectionState(); dials != step.dials || state.DidResume != step.resumed || state.CurveID != step.curve {
			t.Errorf("%s took %d dials, and has %v with resumed = %t", step.name, dials, state.CurveID, state.DidResume)
		}
		conn.Reset()
	}
}

// bufferedPipe lets both ends write at once, as they do in a resumed handshake.
func bufferedPipe() (near, far net.Conn) {
	near, left := net.Pipe()
	right, far := net.Pipe()
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go pass(left, right)
	go pass(right, left)
	return near, far
}
