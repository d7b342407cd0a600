package members

import (
	"context"
	"time"

	"github.com/legate-mesh/legate/internal/link"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/retry"
)

// reportGap spaces the reports of a server whose links keep changing.
const reportGap = 20 * time.Millisecond

// report tells the leader how a server's links have changed. An empty one says
// that they have not. Nodes go by their keys: an agent that has lost its data may
// have a dead member's ID, and must not keep that member alive.
type report struct {
	// Serial counts the reports since the last whole one, which has serial 0.
	Serial uint64            `cbor:"1,keyasint,omitempty"`
	Self   model.PublicKey   `cbor:"2,keyasint"`
	Up     []model.PublicKey `cbor:"3,keyasint,omitempty"`
	// Down says how long ago each lost node was last heard. Clocks need not agree.
	Down map[model.PublicKey]time.Duration `cbor:"4,keyasint,omitempty"`
}

type reportAck struct {
	Resend bool `cbor:"1,keyasint,omitempty"` // the leader has missed a report, and needs a whole one
}

// reporter keeps the leader told of a server's links.
type reporter struct {
	self   model.PublicKey
	hub    *hub
	leader func() (string, <-chan struct{})
	calls  *relay.Calls

	serial   uint64
	reported map[model.PublicKey]*link.Session
}

func (r *reporter) run(ctx context.Context) {
	ticker := time.NewTicker(reportInterval)
	defer ticker.Stop()
	var changed <-chan struct{}
	for moved := true; retry.Sleep(ctx, reportGap); {
		next := report{Serial: r.serial}
		if moved || r.serial == 0 {
			changed = r.hub.changed.next()
			next = r.compare(r.hub.links())
		}
		_, elected := r.leader()
		if moved = false; r.send(ctx, next) {
			continue
		}
		select {
		case <-changed:
			moved = true
		case <-elected:
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// compare returns the report that leads from what was last sent to links.
func (r *reporter) compare(links map[model.PublicKey]*link.Session) report {
	next := report{Serial: r.serial, Down: make(map[model.PublicKey]time.Duration)}
	for key, session := range links {
		if r.serial == 0 && time.Since(session.LastHeard()) > link.MaxSilence {
			delete(links, key) // this server was paused, and has yet to drop the link
		} else if r.serial == 0 || r.reported[key] == nil {
			next.Up = append(next.Up, key)
		}
	}
	for key, session := range r.reported {
		if r.serial != 0 && links[key] == nil {
			next.Down[key] = time.Since(session.LastHeard())
		}
	}
	r.reported = links
	return next
}

// send delivers a report, and says whether the leader asks for a whole one at once.
func (r *reporter) send(ctx context.Context, next report) (again bool) {
	ctx, cancel := context.WithTimeout(ctx, link.MaxSilence)
	defer cancel()
	next.Self = r.self
	ack, err := reportCall.Try(ctx, r.calls, next)
	if r.serial++; err != nil || ack.Resend {
		r.serial = 0
	}
	return ack.Resend
}
