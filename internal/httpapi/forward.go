package httpapi

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/url"
	"time"
)

// sourceHeader tells the next hop the address of the program that sent a request.
const sourceHeader = "X-Legate-Source"

// forward relays the request one hop on, and copies the response back.
func (s *Server) forward(r *Request) error {
	request, err := r.onward()
	if err != nil {
		return err
	}
	response, err := s.options.Relay.Send(r.position, r.Origin, request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	response.Header.Del("Connection")
	maps.Copy(r.Writer.Header(), response.Header)
	r.relayed = true
	r.WriteHeader(response.StatusCode)
	if _, err := io.Copy(r.Writer, response.Body); err != nil {
		panic(http.ErrAbortHandler) // the only way left to say that the body is not whole
	}
	return nil
}

// onward returns the request as the next hop gets it.
func (r *Request) onward() (*http.Request, error) {
	var body io.Reader = r.HTTP.Body
	if !r.Route.Streams {
		buffered, err := r.Body()
		if err != nil {
			return nil, err
		}
		body = bytes.NewReader(buffered)
	}
	request, err := http.NewRequestWithContext(r.Context(), r.HTTP.Method, "/", body)
	if err != nil {
		return nil, err
	}
	if r.Index > 0 {
		r.Query.Set("wait", max(time.Until(r.Deadline), time.Millisecond).String())
	}
	request.URL = &url.URL{Path: r.HTTP.URL.Path, RawQuery: r.Query.Encode()}
	for _, name := range []string{"Accept", "Accept-Encoding", "Cache-Control", "Content-Type"} {
		if values := r.HTTP.Header[name]; values != nil {
			request.Header[name] = values
		}
	}
	request.Header.Set(sourceHeader, r.Source())
	if r.token != "" {
		request.Header.Set("X-Consul-Token", r.token)
	}
	return request, nil
}

// Source returns the address of the program that sent the request, as the
// first agent saw it. For a relayed request it is that agent's word.
func (r *Request) Source() string {
	if r.Linked {
		return r.HTTP.Header.Get(sourceHeader)
	}
	return r.HTTP.RemoteAddr
}
