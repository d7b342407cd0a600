package ops

import (
	"context"
	"time"

	"github.com/legate-mesh/legate/internal/state"
	"github.com/legate-mesh/legate/internal/telemetry"
)

var blockedQueries = telemetry.NewGauge("rpc.queries_blocking", "Blocking queries that are waiting on this agent.")

// Reader answers reads whose results are bytes. It blocks, follows the
// caller's token meanwhile, and encodes each answer once for all who may share it.
type Reader struct {
	source  state.Source
	tokens  Tokens
	answers answerCache
	woken   turnstile
}

// NewReader returns a Reader over source.
func NewReader(source state.Source, tokens Tokens) *Reader {
	return &Reader{source: source, tokens: tokens, woken: newTurnstile()}
}

// Query is one request to a Reader.
type Query struct {
	Read[[]byte]
	// Key is equal for two queries only if their reads are the same.
	Key   string
	Token string
	// Public marks a read that needs no rights, whose token is not looked at.
	Public bool
	// After and Wait make the query block until its index passes After, for at most Wait.
	After uint64
	Wait  time.Duration
	// Linger, if set, asks the agent to hold the answer for a later query like this one.
	Linger time.Duration
}

// Reply is a Reader's response.
type Reply struct {
	*Answer
	Grant
	Index uint64
	// Held is set if an earlier query with Linger had this agent hold the answer.
	Held bool
	// Behind is set if the agent has not yet seen the index that the query waited on.
	Behind bool

	floor uint64
}

// Reply answers q.
func (r *Reader) Reply(ctx context.Context, q *Query) (Reply, error) {
	want := state.Want{Topic: q.Topic, Token: q.Token, Linger: q.Linger}
	tokens := r.tokens
	if q.Public {
		tokens, want.Token = Nobody, ""
	}
	if q.After > 0 {
		return r.block(ctx, q, tokens, want)
	}
	grant, err := tokens.Resolve(ctx, q.Token)
	if err != nil {
		return Reply{}, err
	}
	tokens.Keep(q.Token, q.Linger)
	for {
		view, err := r.source.ViewOf(ctx, want)
		if err != nil {
			return Reply{}, err
		}
		// Data that is newer than a change of rules must not go out under the old ones.
		before := grant.RulesIndex
		if grant, err = tokens.Resolve(ctx, q.Token); err != nil {
			return Reply{}, err
		} else if grant.RulesIndex == before {
			return r.evaluate(q, view, grant)
		}
	}
}

func (r *Reader) block(ctx context.Context, q *Query, tokens Tokens, want state.Want) (Reply, error) {
	token, err := tokens.Follow(ctx, q.Token)
	if err != nil {
		return Reply{}, err
	}
	defer token.Release()
	tokens.Keep(q.Token, q.Linger)
	feed, err := r.source.Follow(ctx, want)
	if err != nil {
		return Reply{}, err
	}
	defer feed.Release()
	blockedQueries.Add(1)
	defer blockedQueries.Add(-1)
	timeout := time.NewTimer(q.Wait)
	defer timeout.Stop()

	var known Reply // what the caller has, once that is certain
	for expired := false; ; {
		grant, rulesChanged, err := token.Current()
		if err != nil {
			return Reply{}, err
		}
		view, dataChanged := feed.Current()
		if now, _, err := token.Current(); err != nil || now.RulesIndex != grant.RulesIndex {
			continue // the data may be newer than that change
		}
		reply, err := r.evaluate(q, view, grant)
		switch {
		case err != nil || expired:
			return reply, err
		case reply.RulesIndex != 0 && reply.RulesIndex < reply.floor:
			// A client has the data of a restore, and the token's rules are about to follow.
		case reply.Index > q.After && !reply.repeats(known):
			return reply, nil
		case !reply.Behind:
			known = reply
		}
		if q.Pace > 0 && !rest(ctx, min(q.Pace, q.Wait), rulesChanged) {
			return Reply{}, context.Cause(ctx)
		}
		select {
		case <-dataChanged:
		case <-rulesChanged:
		case <-timeout.C:
			expired = true
		case <-ctx.Done():
			return Reply{}, context.Cause(ctx)
		}
		r.woken.pass()
	}
}

// rest waits for span, or until a token's rules change. It reports false if ctx ended first.
func rest(ctx context.Context, span time.Duration, rulesChanged <-chan struct{}) bool {
	select {
	case <-time.After(span):
	case <-rulesChanged:
	case <-ctx.Done():
		return false
	}
	return true
}

// repeats reports whether nothing happened since earlier that should wake its watcher.
func (r Reply) repeats(earlier Reply) bool {
	return earlier.Answer != nil && r.floor == earlier.floor && r.RulesIndex == earlier.RulesIndex && r.equal(earlier.Answer)
}

func (r *Reader) evaluate(q *Query, view *state.View, grant Grant) (Reply, error) {
	index := view.Index(q.Topic)
	answer, held, err := r.answers.get(q, view, index, grant.Rights)
	index = max(index, grant.RulesIndex)
	return Reply{
		Answer: answer, Grant: grant, Index: index, Held: held,
		Behind: max(index, view.Applied()) < q.After, floor: view.Floor(),
	}, err
}

// Forget drops the shared answers. Call it when the source's indexes have gone
// back, so that an index no longer stands for the same data.
func (r *Reader) Forget() { r.answers.clear() }
