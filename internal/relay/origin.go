package relay

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
)

// Origin is the agent at which a request entered the cluster, as its key proved it.
type Origin struct {
	ID     string
	Name   string
	Server bool
	// ByToken is set for a node that was admitted by a join token.
	ByToken bool
}

// originHeader carries a request's Origin between servers.
const originHeader = "X-Legate-Origin"

type peerKey struct{}

// WithPeer marks ctx as belonging to a link stream that peer opened.
func WithPeer(ctx context.Context, peer Origin) context.Context {
	return context.WithValue(ctx, peerKey{}, peer)
}

// OriginOf returns where a request that came over the link entered the cluster.
// ok is false for one that came to this agent's own API.
func OriginOf(r *http.Request) (origin Origin, ok bool) {
	peer, ok := r.Context().Value(peerKey{}).(Origin)
	if !ok || !peer.Server {
		return peer, ok // only a server may speak for another node
	}
	said, err := url.ParseQuery(r.Header.Get(originHeader))
	if err != nil || len(said) == 0 {
		return peer, true
	}
	return Origin{ID: said.Get("id"), Name: said.Get("name"), Server: said.Get("server") == "true", ByToken: said.Get("by-token") == "true"}, true
}

func (o Origin) encode() string {
	return url.Values{
		"id": {o.ID}, "name": {o.Name},
		"server": {strconv.FormatBool(o.Server)}, "by-token": {strconv.FormatBool(o.ByToken)},
	}.Encode()
}
