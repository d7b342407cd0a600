package telemetry

import (
	"encoding/json"
	"log/slog"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// maxLoggedText bounds one message or value, since either may come from a user.
const maxLoggedText = 8 << 10

// entry is one event of the log. It is formatted at most once in each format.
type entry struct {
	time    time.Time
	level   slog.Level
	module  string
	message string
	attrs   []slog.Attr // resolved, with no groups

	text, json []byte
}

// line returns the entry as exactly one line, in the layout of Consul's logs,
// which log shippers already know how to parse.
func (e *entry) line(asJSON bool) []byte {
	if asJSON {
		if e.json == nil {
			e.json = e.formatJSON()
		}
		return e.json
	}
	if e.text == nil {
		e.text = e.formatText()
	}
	return e.text
}

func (e *entry) formatText() []byte {
	_, tag := levelNames(e.level)
	line := e.time.AppendFormat(make([]byte, 0, 256), "2006-01-02T15:04:05.000Z0700 ")
	line = append(line, tag...)
	if e.module != "" {
		line = append(appendText(line, e.module, ""), ": "...)
	}
	line = appendText(line, e.message, "")
	if len(e.attrs) > 0 {
		line = append(line, ':')
	}
	const separators = ` ="`
	for _, attr := range e.attrs {
		line = appendText(append(line, ' '), attr.Key, separators)
		line = appendText(append(line, '='), valueText(attr.Value), separators)
	}
	return append(line, '\n')
}

// appendText quotes text that holds one of special, or anything that could
// forge a line or drive a terminal.
func appendText(line []byte, text, special string) []byte {
	text = clip(text)
	unsafe := func(r rune) bool { return r == utf8.RuneError || !strconv.IsPrint(r) }
	if text == "" || strings.ContainsAny(text, special) || strings.ContainsFunc(text, unsafe) {
		return strconv.AppendQuote(line, text)
	}
	return append(line, text...)
}

func (e *entry) formatJSON() []byte {
	name, _ := levelNames(e.level)
	line := append(make([]byte, 0, 256), `{"@level":"`+name+`","@message":`...)
	line = appendJSONString(line, e.message)
	if e.module != "" {
		line = appendJSONString(append(line, `,"@module":`...), e.module)
	}
	line = e.time.AppendFormat(line, `,"@timestamp":"2006-01-02T15:04:05.000000Z07:00"`)
	for _, attr := range e.attrs {
		line = append(appendJSONString(append(line, ','), attr.Key), ':')
		switch text := valueText(attr.Value); attr.Value.Kind() {
		case slog.KindBool, slog.KindInt64, slog.KindUint64:
			line = append(line, text...)
		default:
			line = appendJSONString(line, text)
		}
	}
	return append(line, '}', '\n')
}

func appendJSONString(line []byte, text string) []byte {
	quoted, _ := json.Marshal(clip(text)) //nolint:errchkjson // a string always encodes
	return append(line, quoted...)
}

func valueText(value slog.Value) string {
	if value.Kind() == slog.KindTime {
		return value.Time().Format(time.RFC3339)
	}
	return value.String()
}

func clip(text string) string {
	if len(text) <= maxLoggedText {
		return text
	}
	return strings.ToValidUTF8(text[:maxLoggedText], "") + "…"
}
