package xds

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/anypb"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/xds/resource"
)

const (
	cds = resource.Clusters
	eds = resource.Endpoints
	lds = resource.Listeners
	rds = resource.Routes
)

// dialogue drives a session by hand, and is its wire.
type dialogue struct {
	*session
	t      *testing.T
	delta  bool
	heard  []string
	nonces map[resource.Type]string
	names  map[resource.Type][]string
	logged bytes.Buffer
}

func (d *dialogue) isDelta() bool             { return d.delta }
func (d *dialogue) receive() (request, error) { return request{}, errClientDone }

func (d *dialogue) send(r response) error {
	words := []string{map[resource.Type]string{cds: "cds", eds: "eds", lds: "lds", rds: "rds"}[r.kind]}
	for _, each := range r.resources {
		words = append(words, each.Name)
	}
	for _, name := range r.removed {
		if d.delta {
			words = append(words, "-"+name)
		}
	}
	d.heard, d.nonces[r.kind] = append(d.heard, strings.Join(words, " ")), r.nonce
	return nil
}

func inBothForms(t *testing.T, test func(*dialogue)) {
	for name, delta := range map[string]bool{"delta": true, "world": false} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(newDialogue(t, delta)) }) })
	}
}

func newDialogue(t *testing.T, delta bool) *dialogue {
	d := &dialogue{t: t, delta: delta, nonces: map[resource.Type]string{}, names: map[resource.Type][]string{}}
	d.session = newSession(d, slog.New(slog.NewTextHandler(&d.logged, nil)))
	return d
}

// have gives the proxy the listener l with the routes r, which lead to clusters.
// A ' after a cluster's name changes it, and a + changes its endpoints.
func (d *dialogue) have(clusters ...string) *dialogue {
	d.wanted = resource.Set{cds: {}, eds: {}, lds: {}, rds: {}}
	put := func(kind resource.Type, name, version, needs string) {
		d.wanted[kind][name] = resource.Resource{Name: name, Version: version, Body: new(anypb.Any), Needs: needs}
	}
	targets := ""
	for _, text := range clusters {
		name := text[:1]
		put(cds, name, strings.ReplaceAll(text, "+", ""), name)
		put(eds, name, strings.ReplaceAll(text, "'", ""), "")
		targets += name
	}
	put(lds, "l", "1", "r")
	put(rds, "r", targets, "")
	return d
}

func (d *dialogue) say(r request) *dialogue {
	if !d.delta {
		r.subscribe, r.unsubscribe, r.holds = d.names[r.kind], nil, nil
	}
	if err := d.take(r); err != nil {
		d.t.Fatal(err)
	}
	return d
}

func (d *dialogue) ask(kind resource.Type, names ...string) *dialogue {
	d.names[kind] = append(d.names[kind], names...)
	return d.say(request{kind: kind, subscribe: names})
}

func (d *dialogue) ack(kind resource.Type) *dialogue {
	return d.say(request{kind: kind, nonce: d.nonces[kind]})
}

func (d *dialogue) nack(kind resource.Type, reason string) *dialogue {
	return d.say(request{kind: kind, nonce: d.nonces[kind], rejected: true, reason: reason})
}

// hears requires these responses. Where the forms differ, one is written "delta | world".
func (d *dialogue) hears(responses ...string) {
	d.t.Helper()
	for i, both := range responses {
		if delta, world, differ := strings.Cut(both, " | "); d.delta {
			responses[i] = delta
		} else if differ {
			responses[i] = world
		}
	}
	responses = slices.DeleteFunc(responses, func(r string) bool { return r == "nothing" })
	if err := d.advance(); err != nil || !slices.Equal(d.heard, responses) {
		d.t.Fatalf("heard %q (%v), want %q", d.heard, err, responses)
	}
	d.heard = nil
}

func (d *dialogue) start() {
	d.t.Helper()
	d.ask(cds).hears()
	d.have("a", "b").hears("cds a b")
	d.ask(eds, "a", "b").hears("eds a b")
	d.ack(eds).ack(cds).ask(lds).hears("lds l")
	d.ask(rds, "r").hears("rds r")
	d.ack(lds).ack(rds).hears()
}

func TestOnlyWhatChangedIsSent(t *testing.T) {
	inBothForms(t, func(d *dialogue) {
		d.start()
		d.have("a", "b").hears()
		d.have("a", "b+").hears("eds b")
		d.ack(eds).hears()
	})
}

func TestAChangedClusterGetsItsEndpointsAgainUnasked(t *testing.T) {
	inBothForms(t, func(d *dialogue) {
		d.start()
		d.have("a'", "b").hears("cds a | cds a b", "eds a")
	})
}

func TestTheNewClusterIsWarmBeforeTheRouteMovesAndTheOldOneGoesAfter(t *testing.T) {
	inBothForms(t, func(d *dialogue) {
		d.start()
		d.have("a", "c").hears("cds c | cds a b c")
		d.ask(eds, "c").hears("eds c", "rds r")
		d.ack(eds).ack(cds).hears()
		d.ack(rds).hears("cds -b | cds a c", "eds -b | nothing")
		if d.alarm() != nil {
			d.t.Error("a settled session has an alarm")
		}
	})
}

func TestAClientThatNeverAnswersStillGetsEverything(t *testing.T) {
	inBothForms(t, func(d *dialogue) {
		d.start()
		d.have("c").hears("cds c | cds a b c")
		began := time.Now()
		<-d.alarm()
		d.hears("rds r")
		<-d.alarm()
		d.hears("cds -a -b | cds c", "eds -a -b | nothing")
		if waited := time.Since(began); waited != 2*patience {
			d.t.Errorf("it took %v", waited)
		}
	})
}

func TestARejectionIsLoggedOnceAndNotSentAgain(t *testing.T) {
	inBothForms(t, func(d *dialogue) {
		const reason = "no good: -----BEGIN EC PRIVATE KEY-----\nSECRET\n-----END EC PRIVATE KEY----- at all"
		d.start()
		d.have("a+", "b+").hears("eds a b")
		d.nack(eds, reason).nack(eds, reason).hears()
		time.Sleep(time.Hour)
		d.have("a+", "b+").hears()
		// The change may be the cure, so what was lost with it comes too.
		d.have("a++", "b+").hears("eds a b")
		d.nack(eds, reason).hears()
		if log := d.logged.String(); strings.Count(log, "no good: [a private key] at all") != 1 || strings.Count(log, "\n") != 1 {
			d.t.Errorf("the log is %s", log)
		}
	})
}

func TestClustersStayWhileTheRoutesThatLeaveThemAreRejected(t *testing.T) {
	inBothForms(t, func(d *dialogue) {
		d.start()
		d.have("a").hears("rds r")
		d.nack(rds, "no").hears()
		d.have().hears("rds r")
		d.ack(rds).hears("cds -a -b | cds", "eds -a -b | nothing")
	})
}

func TestADeltaClientThatComesBackGetsOnlyWhatItMissed(t *testing.T) {
	d := newDialogue(t, true).have("a'", "b")
	d.say(request{kind: cds, holds: map[string]string{"a": "a", "b": "b", "z": "z"}}).hears("cds a")
	d.say(request{kind: eds, subscribe: []string{"a", "b"}, holds: map[string]string{"a": "a", "b": "b"}}).hears("eds a", "cds -z")
	d.say(request{kind: lds, holds: map[string]string{"l": "1"}}).hears("lds")
	d.say(request{kind: rds, subscribe: []string{"r"}, holds: map[string]string{"r": "ab"}}).hears()
}

func TestSubscriptionsByName(t *testing.T) {
	inBothForms(t, func(d *dialogue) {
		d.have("a", "b").ask(eds, "a", "x").hears("eds a -x | eds a")
		d.have("a", "b", "x").hears("eds x")
		d.say(request{kind: eds, subscribe: []string{"a"}}).hears("eds a | nothing")
		d.names[eds] = nil
		d.say(request{kind: eds, unsubscribe: []string{"a", "x", "never"}}).hears()
		d.have("a+", "b+", "x+").hears()
		d.ask(eds, "*").hears("eds a b x")
		d.ask("type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret", "a").hears()
	})
}

func TestSubscriptionsAreBounded(t *testing.T) {
	d := newDialogue(t, true)
	var err error
	for n := 0; err == nil && n < 10; n++ {
		err = d.take(request{kind: eds, subscribe: []string{fmt.Sprint(n, strings.Repeat("x", 1<<20))}})
	}
	if model.KindOf(err) != model.KindTooLarge {
		t.Errorf("ten names of 1 MiB gave %v", err)
	}
}
