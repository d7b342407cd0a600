package authn

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

const (
	remoteTimeout = 5 * time.Second
	idleTimeout   = 10 * time.Second // also how long a replaced method's connections stay
	maxReplySize  = 1 << 20
	maxRedirects  = 5
	// maxRemoteConns bounds what logins, which need no token, can make us open.
	maxRemoteConns = 32
)

// remote calls an issuer's JSON API, in bounded time and memory.
type remote struct {
	client *http.Client
	bearer string
}

// newRemote trusts the certificates in caPEM, or the system's if it is empty. field names the setting.
func newRemote(field, caPEM string) (*remote, error) {
	tlsConfig := &tls.Config{MinVersion: tls.VersionTLS12}
	if caPEM != "" {
		tlsConfig.RootCAs = x509.NewCertPool()
		if !tlsConfig.RootCAs.AppendCertsFromPEM([]byte(caPEM)) {
			return nil, fmt.Errorf("%s holds no PEM certificate", field)
		}
	}
	return &remote{client: &http.Client{
		Timeout:       remoteTimeout,
		CheckRedirect: checkRedirect,
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			TLSClientConfig:     tlsConfig,
			TLSHandshakeTimeout: remoteTimeout,
			IdleConnTimeout:     idleTimeout,
			MaxConnsPerHost:     maxRemoteConns,
		},
	}}, nil
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	switch {
	case len(via) > maxRedirects:
		return fmt.Errorf("more than %d redirects", maxRedirects)
	case via[0].URL.Scheme == "https" && next.URL.Scheme != "https":
		return errors.New("a redirect from HTTPS to plain HTTP is not followed")
	}
	return nil
}

func checkURL(field, address string) error {
	if parsed, err := url.Parse(address); err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return fmt.Errorf("%s must be an http:// or https:// URL", field)
	}
	return nil
}

// statusError is a reply whose status is not a success.
type statusError int

func (s statusError) Error() string {
	return fmt.Sprintf("the reply has status %d %s", int(s), http.StatusText(int(s)))
}

// call sends a request and decodes its reply. Its errors leave out the URL,
// which may hold a password, and the reply: they reach callers with no token.
func call[T any](ctx context.Context, r *remote, method, address string, body []byte) (reply T, err error) {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return reply, errors.New("the URL is malformed")
	}
	request.Header.Set("Accept", "application/json, */*")
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if r.bearer != "" {
		request.Header.Set("Authorization", "Bearer "+r.bearer)
	}
	response, err := r.client.Do(request)
	if err != nil {
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = wrapped.Err
		}
		return reply, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode/100 != 2 {
		return reply, statusError(response.StatusCode)
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, maxReplySize+1))
	switch {
	case err != nil:
		return reply, err
	case len(data) > maxReplySize:
		return reply, fmt.Errorf("the reply is over the fixed limit of %d bytes", maxReplySize)
	case json.Unmarshal(data, &reply) != nil:
		return reply, errors.New("the reply is not the JSON that was expected")
	}
	return reply, nil
}
