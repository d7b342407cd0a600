package replica

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/relay"
	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/watch"
)

// Config is what a Replica needs from its agent.
type Config struct {
	Relay *relay.Relay
	// AgentToken returns the agent's own secret, and a channel that is closed when it changes.
	AgentToken func() (string, <-chan struct{})
	// Rewound is called when a topic's index has gone back, as after the servers lost data.
	Rewound func()
	// Decode reads a pushed topic. Nil means state.ReadView. Replicas in one process may share its views.
	Decode func(encoded []byte) (*state.View, error)
}

// Replica is a client's state.Source. Without a link it keeps all that it holds.
type Replica struct {
	config   Config
	topics   *watch.Group[subscription, held]
	standing watch.Value[standing]

	mu      sync.Mutex
	lastID  uint64
	byID    map[uint64]*entry
	changed map[uint64]struct{} // subscriptions that began or ended since the server was told; nil with no stream
	wake    chan struct{}
}

// standing is the server's last word on whether this node may hold topics whole.
type standing int

const (
	unjudged standing = iota
	holdsWhole
	holdsByToken
)

func standingOf(whole bool) standing {
	if whole {
		return holdsWhole
	}
	return holdsByToken
}

// held is a subscription's value. It is zero until the server has answered.
type held struct {
	view *state.View
	err  error
}

// errWithheld is the value of a whole topic on a node that may no longer hold it.
var errWithheld = model.Unavailable("this node may no longer hold the catalog: its agent token needs node:write on itself and service:read on all")

// entry is a running subscription.
type entry struct {
	key   subscription
	value *watch.Value[held]
	end   context.CancelFunc
}

// maxIdle bounds the topics that are kept for callers who poll.
const maxIdle = 16384

// New returns an empty Replica, which fills while Run runs. The caller must Close it.
func New(config Config) *Replica {
	if config.Decode == nil {
		config.Decode = func(encoded []byte) (*state.View, error) { return state.ReadView(bytes.NewReader(encoded)) }
	}
	r := &Replica{config: config, byID: make(map[uint64]*entry), wake: make(chan struct{}, 1)}
	r.topics = watch.NewGroup(r.subscribe)
	r.topics.MaxIdle = maxIdle
	r.topics.Keep = func(h held) bool {
		position, _ := config.Relay.Position()
		return h.view != nil && !position.KnownLeader()
	}
	return r
}

// Close ends every subscription.
func (r *Replica) Close() { r.topics.Close() }

// Subscriptions returns the number of topics that the replica holds.
func (r *Replica) Subscriptions() int { return r.topics.Len() }

// Whole reports whether this node may hold topics whole. If not, each caller's
// token gets a copy of its own, so relaying a read is cheaper.
func (r *Replica) Whole() bool {
	s, _ := r.standing.Get()
	return s == holdsWhole
}

// subscribe keeps the server pushing key for as long as ctx lasts.
func (r *Replica) subscribe(ctx context.Context, key subscription, value *watch.Value[held]) {
	ctx, end := context.WithCancel(ctx)
	defer end()
	r.mu.Lock()
	r.lastID++
	id := r.lastID
	r.byID[id] = &entry{key: key, value: value, end: end}
	r.noteLocked(id)
	if r.withholds(key) {
		value.Set(held{err: errWithheld})
	}
	r.mu.Unlock()

	<-ctx.Done()

	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.byID, id)
	r.noteLocked(id)
}

func (r *Replica) noteLocked(id uint64) {
	if r.changed == nil {
		return
	}
	r.changed[id] = struct{}{}
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// ViewOf implements state.Source. What is held is returned even if ctx has ended.
func (r *Replica) ViewOf(ctx context.Context, want state.Want) (*state.View, error) {
	f, err := r.follow(ctx, want)
	if err != nil {
		return nil, err
	}
	f.Release()
	return f.last, nil
}

// Follow implements state.Source.
func (r *Replica) Follow(ctx context.Context, want state.Want) (state.Feed, error) {
	f, err := r.follow(ctx, want)
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (r *Replica) follow(ctx context.Context, want state.Want) (*feed, error) {
	if size := len(want.Topic.Name) + len(want.Token); size > maxNameBytes {
		return nil, model.Invalid("the name and the token have %d bytes, over the fixed limit of %d", size, maxNameBytes)
	}
	if want.Linger == 0 {
		want.Linger = model.SubscriptionGrace
	}
	f := &feed{replica: r, want: want}
	f.hold()
	var timeout <-chan time.Time
	for {
		position, moved := r.config.Relay.Position()
		latest, changed := f.latest()
		err := latest.err
		switch {
		case latest.view != nil:
			f.last = latest.view
			return f, nil
		case position.Next == "":
			err = model.ErrNoServers
		case err == nil || errors.Is(err, errWithheld):
			if timeout == nil {
				timeout = time.After(model.DefaultHoldTime)
			}
			select {
			case <-changed:
				continue
			case <-moved:
				continue
			case <-timeout:
				err = model.Unavailable("No cluster leader: this agent's server did not answer in time; check its load and its log")
			case <-ctx.Done():
				err = context.Cause(ctx)
			}
		}
		f.Release()
		return nil, err
	}
}

// keyFor returns the subscription that serves want.
func (r *Replica) keyFor(want state.Want) subscription {
	key := subscription{Topic: want.Topic}
	if isToken(want.Topic) || r.withholds(key) {
		key.ForToken, key.Token = true, want.Token
	}
	return key
}

// withholds reports whether key is a whole topic that this node may not hold.
func (r *Replica) withholds(key subscription) bool {
	s, _ := r.standing.Get()
	return s == holdsByToken && key.needsStanding(r.config.Relay.Self().Name)
}

// feed is one caller's hold on a topic.
type feed struct {
	replica *Replica
	want    state.Want
	key     subscription
	holder  *watch.Holder[subscription, held]
	last    *state.View
}

func (f *feed) hold() {
	f.key = f.replica.keyFor(f.want)
	f.holder = f.replica.topics.Hold(f.key, f.want.Linger)
}

// latest returns the subscription's value. If the node has lost the right to
// the whole topic, it moves over to the part that the caller's token may see.
func (f *feed) latest() (held, <-chan struct{}) {
	latest, changed := f.holder.Get()
	if latest.view == nil && f.replica.withholds(f.key) {
		f.holder.Release()
		f.hold()
		return f.holder.Get()
	}
	return latest, changed
}

func (f *feed) Current() (*state.View, <-chan struct{}) {
	latest, changed := f.latest()
	if latest.view != nil {
		f.last = latest.view
	}
	return f.last, changed
}

func (f *feed) Release() { f.holder.Release() }
