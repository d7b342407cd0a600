package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/legate-mesh/legate/internal/chain"
	"github.com/legate-mesh/legate/internal/proxy/routing"
	"github.com/legate-mesh/legate/internal/retry"
)

// routeRequest sends a request of the local service where its upstream's chain says.
func (p *Proxy) routeRequest(plans *planner, w http.ResponseWriter, r *http.Request) {
	x := p.begin(w, r, outbound, p.name, "")
	defer x.finish()
	plan, err := plans.current(x.ctx)
	x.entry.Destination = plan.Target.Name
	if err != nil {
		x.failed(w, r, dialError{err})
		return
	}
	if !chain.IsHTTP(plan.Protocol) {
		x.closeAfter() // the upstream has stopped speaking HTTP since this connection opened
	}
	route := plan.table.Route(r, x.entry.Path)
	d := &delivery{exchange: x, plan: plan, retry: route.Retry, split: route.Split()}
	x.entry.Destination = d.split.Resolver.Targets[0].Service
	choice, cookies := d.split.Resolver.ForRequest(r)
	if d.search, err = plan.search(d.split.Resolver, choice); err != nil {
		x.failed(w, r, dialError{err})
		return
	}
	d.cookies = cookies
	defer d.leave()
	x.relay(hop{path: route.Rewrite(x.entry.Path), send: d.send, timeout: d.split.Timeout, idleTimeout: route.IdleTimeout})
}

// A delivery is the tries of one request at an upstream's instances.
type delivery struct {
	exchange *exchange
	plan     *plan
	retry    routing.Retry
	split    *routing.Split
	cookies  []*http.Cookie
	search   search

	body io.ReadCloser // for the next try
	at   candidate     // where the request is under way, if anywhere
}

func (d *delivery) send(r *http.Request) (*http.Response, error) {
	d.split.Request.Apply(r.Header)
	if host := r.Header["Host"]; host != nil {
		r.Host = host[len(host)-1]
	}
	if r.Header["User-Agent"] == nil {
		r.Header["User-Agent"] = []string{""} // or net/http would send its own
	}
	if r.Body != nil {
		kept := &replay{source: r.Body, limit: replayByDefault}
		if d.retry.Times > 0 {
			kept.limit = replayForRetries
		}
		r.GetBody = kept.again
		d.rewind(r)
	}
	answer, err := d.sendWithRetries(r)
	if err != nil {
		return nil, err
	}
	d.split.Response.Apply(answer.Header)
	for _, cookie := range d.cookies {
		answer.Header.Add("Set-Cookie", cookie.String())
	}
	return answer, nil
}

// rewind reports whether the body can be sent from its start.
func (d *delivery) rewind(r *http.Request) bool {
	if r.GetBody == nil {
		return true
	}
	var err error
	d.body, err = r.GetBody()
	return err == nil
}

func (d *delivery) sendWithRetries(r *http.Request) (*http.Response, error) {
	entry := &d.exchange.entry
	for {
		answer, err := d.sendToAny(r)
		if entry.Retries == d.retry.Times || r.Context().Err() != nil || !d.worthRetrying(answer, err) || !d.rewind(r) {
			return answer, err
		}
		if answer != nil {
			_ = answer.Body.Close()
		}
		if d.at.member != nil {
			d.search.avoid(d.at)
		}
		d.leave()
		entry.Retries++
		retryCount.With(entry.Source, entry.Destination).Inc()
		if !retry.Sleep(r.Context(), routing.Pause(entry.Retries)) {
			return nil, context.Cause(r.Context())
		}
		d.search.restart()
	}
}

func (d *delivery) worthRetrying(answer *http.Response, err error) bool {
	if _, unsent := errors.AsType[dialError](err); unsent {
		return d.retry.OnUnreachable()
	}
	if err != nil {
		return d.retry.OnReset()
	}
	// The far sidecar says when it could not reach its application, or lost it.
	far := outcome(answer.Header.Get(outcomeHeader))
	return d.retry.OnAnswer(answer) || far == unreachable && d.retry.OnUnreachable() || far == reset && d.retry.OnReset()
}

// sendToAny needs no retry policy to pass over an instance that it cannot dial, which has seen nothing.
func (d *delivery) sendToAny(r *http.Request) (*http.Response, error) {
	for {
		next, err := d.search.next(r.Context())
		if err != nil {
			return nil, dialError{err}
		}
		answer, err := d.sendTo(next, r)
		if _, unsent := errors.AsType[dialError](err); !unsent {
			d.judge(answer, err)
			return answer, err
		}
		d.leave()
		if d.search.missed(next, err); !d.rewind(r) {
			return nil, err
		}
	}
}

func (d *delivery) sendTo(next candidate, r *http.Request) (*http.Response, error) {
	d.at = next
	next.Active.Add(1)
	d.exchange.entry.Destination, d.exchange.entry.To = next.cluster.target.Name, next.Instance.Address()

	// The transport may still be reading an earlier try's request.
	try := r.WithContext(context.WithValue(r.Context(), dialOrderKey{}, dialOrder{next.Instance, next.within}))
	to := *r.URL
	// The host only names a pool. Behind NAT, two instances can have one address.
	to.Host = strconv.FormatUint(next.ID, 36)
	try.URL, try.Body = &to, d.body
	return next.cluster.transports.send(try, d.plan.Protocol)
}

func (d *delivery) leave() {
	if d.at.member != nil {
		d.at.Active.Add(-1)
		d.at = candidate{}
	}
}

// grpcFailures has the HTTP status that a gRPC status counts as, for those that are the server's fault.
var grpcFailures = map[string]int{
	"2": http.StatusInternalServerError, "13": http.StatusInternalServerError, "15": http.StatusInternalServerError,
	"14": http.StatusServiceUnavailable, "4": http.StatusGatewayTimeout,
}

// judge counts a try for or against its instance.
func (d *delivery) judge(answer *http.Response, err error) {
	status := http.StatusServiceUnavailable
	if err == nil {
		status = max(answer.StatusCode, grpcFailures[answer.Header.Get("Grpc-Status")])
	} else if d.exchange.outcomeOf(err) == cancelled {
		return // no fault of the instance's
	}
	if d.at.cluster.pool.Answered(d.at.member, status, d.plan.Ejection, time.Now()) {
		entry := &d.exchange.entry
		ejectionCount.With(entry.Source, entry.Destination).Inc()
		d.exchange.proxy.complain("ejected an instance for a while", entry.To, errors.New(d.at.Instance.String()+" keeps failing"))
	}
}
