package entry

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/hashicorp/consul/api"
	"golang.org/x/net/http/httpguts"
)

func prepareRouter(e *api.ServiceRouterConfigEntry) error {
	return cmp.Or(serviceName("Name", e.Name), each("Routes", e.Routes, func(route *api.ServiceRoute) error {
		match := valueOf(route.Match).HTTP
		rewritable := match != nil && match.PathExact+match.PathPrefix != ""
		return cmp.Or(
			optional("Match.HTTP", match, prepareRouteMatch),
			refuse(valueOf(route.Destination).PrefixRewrite != "" && !rewritable,
				"Destination.PrefixRewrite needs a PathPrefix or PathExact to replace"),
			optional("Destination", route.Destination, checkRouteDestination),
		)
	}))
}

func prepareRouteMatch(m *api.ServiceRouteHTTPMatch) error {
	return cmp.Or(
		checkPathMatch(m.PathExact, m.PathPrefix, m.PathRegex),
		prepareMethods(m.Methods),
		each("Header", m.Header, func(h *api.ServiceRouteHTTPMatchHeader) error {
			return cmp.Or(
				checkMatchedHeader(h.Name),
				refuse(count(h.Present, h.Exact != "", h.Prefix != "", h.Suffix != "", h.Regex != "") != 1,
					"Present, Exact, Prefix, Suffix or Regex must be set, and only one"),
				checkRegex("Regex", h.Regex),
			)
		}),
		each("QueryParam", m.QueryParam, func(q *api.ServiceRouteHTTPMatchQueryParam) error {
			return cmp.Or(
				required("Name", q.Name),
				refuse(count(q.Present, q.Exact != "", q.Regex != "") != 1, "Present, Exact or Regex must be set, and only one"),
				checkRegex("Regex", q.Regex),
			)
		}),
	)
}

func checkRouteDestination(d *api.ServiceRouteDestination) error {
	return cmp.Or(
		serviceName("Service", d.Service),
		refuse(!httpguts.ValidHeaderFieldValue(d.PrefixRewrite) || strings.ContainsAny(d.PrefixRewrite, " \t"),
			"PrefixRewrite must not hold spaces or control characters"),
		notNegative("RequestTimeout", d.RequestTimeout),
		notNegative("IdleTimeout", d.IdleTimeout),
		checkRetries(d.RetryOn, d.RetryOnStatusCodes),
		checkBothHeaderChanges(d.RequestHeaders, d.ResponseHeaders),
	)
}

func prepareSplitter(e *api.ServiceSplitterConfigEntry) error {
	listed := seen[[2]string]{}
	hundredths := 0.0 // weights count to two decimal places
	err := each("Splits", e.Splits, func(s *api.ServiceSplit) error {
		share := math.Round(float64(s.Weight) * 100)
		s.Weight, hundredths = float32(share/100), hundredths+share
		return cmp.Or(
			refuse(s.Weight < 0 || s.Weight > 100, "Weight must be from 0 to 100"),
			serviceName("Service", s.Service),
			refuse(listed.again([2]string{cmp.Or(s.Service, e.Name), s.ServiceSubset}), "Service and ServiceSubset are those of an earlier split"),
			checkBothHeaderChanges(s.RequestHeaders, s.ResponseHeaders),
		)
	})
	return cmp.Or(
		serviceName("Name", e.Name),
		refuse(len(e.Splits) == 0, "Splits must hold at least one split"),
		err,
		refuse(hundredths != 100*100, fmt.Sprintf("Splits: the sum of all split weights must be 100, not %g", hundredths/100)),
	)
}
