package sidecar

import (
	"context"
	"reflect"
	"time"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

// maxTopics bounds what one proxy follows: two or so for each upstream.
const maxTopics = 8192

// tracker is a state.Source that goes on following whatever is read through it,
// so that plain reads, run again after each wait, make up a subscription.
// It is for one goroutine.
type tracker struct {
	source  state.Source
	feeds   map[state.Want]state.Feed
	read    map[state.Want]bool // since the last wait
	changes map[<-chan struct{}]bool
}

// ViewOf implements state.Source.
func (t *tracker) ViewOf(ctx context.Context, want state.Want) (*state.View, error) {
	if t.feeds == nil {
		t.feeds, t.read = map[state.Want]state.Feed{}, map[state.Want]bool{}
	}
	if !t.read[want] && len(t.read) == maxTopics {
		return nil, model.TooLarge("the proxy's upstreams lead to more chains and services than the fixed limit of %d", maxTopics)
	}
	feed := t.feeds[want]
	if feed == nil {
		var err error
		if feed, err = t.source.Follow(ctx, want); err != nil {
			return nil, err
		}
		t.feeds[want] = feed
	}
	view, changed := feed.Current()
	t.read[want] = true
	t.wakeOn(changed)
	return view, nil
}

// Follow implements state.Source. Such a feed is its caller's, and is not tracked.
func (t *tracker) Follow(ctx context.Context, want state.Want) (state.Feed, error) {
	return t.source.Follow(ctx, want)
}

// wakeOn ends the next wait when one of the channels is closed.
func (t *tracker) wakeOn(channels ...<-chan struct{}) {
	if t.changes == nil {
		t.changes = map[<-chan struct{}]bool{}
	}
	for _, changed := range channels {
		t.changes[changed] = true
	}
}

// releaseUnread lets go of the topics that were not read since the last wait.
func (t *tracker) releaseUnread() {
	for want, feed := range t.feeds {
		if !t.read[want] {
			feed.Release()
			delete(t.feeds, want)
		}
	}
}

// wait returns once anything that was read has changed, or again fires. One
// select over all the topics spares a goroutine for each.
func (t *tracker) wait(ctx context.Context, again <-chan time.Time) {
	t.wakeOn(ctx.Done())
	cases := []reflect.SelectCase{{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(again)}}
	for changed := range t.changes {
		cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(changed)})
	}
	reflect.Select(cases)
	clear(t.changes)
	clear(t.read)
}

func (t *tracker) close() {
	clear(t.read)
	t.releaseUnread()
}
