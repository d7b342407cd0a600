package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"

	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/relay"
)

const (
	jsonType = "application/json"
	textType = "text/plain; charset=utf-8"
	// minGzipBytes is about one packet: below it, compressing saves nothing.
	minGzipBytes = 1400
)

// JSON answers 200 with value.
func (r *Request) JSON(value any) error { return r.JSONStatus(http.StatusOK, value) }

// JSONStatus answers with value and a status.
func (r *Request) JSONStatus(status int, value any) error {
	body, err := encodeJSON(value, r.Query.Has("pretty"))
	if err != nil {
		return err
	}
	r.Bytes(status, jsonType, body)
	return nil
}

func encodeJSON(value any, pretty bool) ([]byte, error) {
	body, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("encoding the answer: %w", err)
	}
	if !pretty {
		return body, nil
	}
	var indented bytes.Buffer
	err = json.Indent(&indented, body, "", "    ")
	return append(indented.Bytes(), '\n'), err
}

// Text answers with plain text.
func (r *Request) Text(status int, text string) { r.Bytes(status, textType, []byte(text)) }

// Bytes answers with body, compressed if the caller takes that.
func (r *Request) Bytes(status int, contentType string, body []byte) {
	r.write(r.begin(status, contentType, body, func() []byte { return compress(body) }))
}

func (r *Request) write(body []byte) {
	_, _ = r.Writer.Write(body) // it fails only if the caller has gone
}

// begin sets the status and the headers of an answer, and returns the form of body that they announce.
func (r *Request) begin(status int, contentType string, body []byte, compressed func() []byte) []byte {
	header := r.Writer.Header()
	header["Content-Type"] = []string{contentType}
	if contentType != jsonType {
		// The body may be a user's text: no browser may run it.
		header["X-Content-Type-Options"] = []string{"nosniff"}
	}
	if len(body) >= minGzipBytes {
		header["Vary"] = []string{"Accept-Encoding"}
		if acceptsGzip(r.HTTP.Header.Get("Accept-Encoding")) {
			header["Content-Encoding"] = []string{"gzip"}
			body = compressed()
		}
	}
	header["Content-Length"] = []string{strconv.Itoa(len(body))}
	r.WriteHeader(status)
	return body
}

// WriteHeader sends the status, for a handler that writes its own body.
func (r *Request) WriteHeader(status int) {
	r.status = status
	r.Writer.WriteHeader(status)
}

func acceptsGzip(accepted string) bool {
	for coding := range strings.SplitSeq(accepted, ",") {
		name, weight, _ := strings.Cut(coding, ";")
		if strings.EqualFold(strings.TrimSpace(name), "gzip") {
			q, err := strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(weight), "q="), 64)
			return err != nil || q > 0
		}
	}
	return false
}

var compressors = sync.Pool{New: func() any {
	w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // it fails only for an unknown level
	return w
}}

func compress(body []byte) []byte {
	var packed bytes.Buffer
	w := compressors.Get().(*gzip.Writer)
	defer compressors.Put(w)
	w.Reset(&packed)
	_, _ = w.Write(body) // a bytes.Buffer cannot fail
	_ = w.Close()
	return packed.Bytes()
}

// fail answers with err.
func (r *Request) fail(err error) {
	if r.status != 0 {
		panic(http.ErrAbortHandler) // the response has begun, and must not look whole
	}
	// A write that was cut off has its own words: these would say that it was not applied.
	if errors.Is(err, context.Canceled) && model.KindOf(err) != model.KindUnavailable {
		err = model.Unavailable("No cluster leader: this agent is stopping; ask again, or ask another")
	}
	if r.Linked {
		relay.MarkError(r.Writer.Header(), err)
		r.HTTP.Header.Del("Accept-Encoding") // the sender reads the text itself
	}
	r.Text(statusOf(err), err.Error())
}

// statusOf maps an error's kind to a status. A passing error is a 500, not a
// 503, because that is what the lock monitors of Consul's clients retry.
func statusOf(err error) int {
	switch model.KindOf(err) {
	case model.KindInvalid:
		return http.StatusBadRequest
	case model.KindDisabled:
		return http.StatusUnauthorized
	case model.KindDenied:
		return http.StatusForbidden
	case model.KindNotFound:
		return http.StatusNotFound
	case model.KindConflict:
		return http.StatusConflict
	case model.KindTooLarge:
		return http.StatusRequestEntityTooLarge
	default:
		return http.StatusInternalServerError
	}
}
