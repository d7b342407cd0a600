package link

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/legate-mesh/legate/internal/model"
)

func sampleToken(t testing.TB) (*Token, string) {
	t.Helper()
	token := NewToken(Address{Target: "https://legate.some-long-company-name.example.com:8443/infra/legate"},
		Fingerprint{1}, model.RoleServer, "mac-studio-0042.rack-17.example.com", time.Unix(1_900_000_000, 0).UTC())
	text, err := token.Encode()
	check(t, err)
	return token, text
}

func TestATokenReadsBackHoweverItWasCopied(t *testing.T) {
	token, text := sampleToken(t)
	if len(text) >= 300 {
		t.Errorf("the token has %d characters", len(text))
	}
	for _, copied := range []string{text, "\ufeff" + text + "\r\n", `"` + text + `"`, text[:80] + "\n  " + text[80:]} {
		if got, err := ParseToken(copied); err != nil || !reflect.DeepEqual(got, token) {
			t.Errorf("ParseToken(%q) = %v, %v", copied, got, err)
		}
	}
}

func TestACutOrChangedTokenIsRefusedWithoutBeingShown(t *testing.T) {
	_, text := sampleToken(t)
	rapid.Check(t, func(t *rapid.T) {
		at := rapid.IntRange(0, len(text)-1).Draw(t, "at")
		other := rapid.StringMatching(`[A-Za-z0-9_-]`).Filter(func(s string) bool { return s[0] != text[at] }).Draw(t, "other")
		for _, bad := range []string{text[:at], text[at+1:], text[:at] + other + text[at+1:]} {
			if _, err := ParseToken(bad); model.KindOf(err) != model.KindInvalid || strings.Contains(err.Error(), text[10:30]) {
				t.Fatalf("ParseToken(%q) gave %v", bad, err)
			}
		}
	})
}

func TestATokenPrintsOnlyItsID(t *testing.T) {
	token, _ := sampleToken(t)
	var log bytes.Buffer
	slog.New(slog.NewJSONHandler(&log, nil)).Info("", "token", token)
	if !strings.Contains(log.String(), `"token":"`+token.ID()+`"`) || fmt.Sprintf("%+v", token) != "join token "+token.ID() {
		t.Errorf("the token is logged as %s and printed as %+v", &log, token)
	}
}

func FuzzParseToken(f *testing.F) {
	_, text := sampleToken(f)
	for _, seed := range []string{text, "", "lgt", "lgt1_", "lgt1_AAAAAA", "lgt2_x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		token, err := ParseToken(text)
		if err != nil {
			return
		}
		again, err := token.Encode()
		check(t, err)
		if same, err := ParseToken(again); err != nil || same.Key() != token.Key() {
			t.Errorf("%q does not survive being written again: %v", text, err)
		}
	})
}

func TestParseAddress(t *testing.T) {
	for text, want := range map[string]string{
		"10.0.0.1":                    "10.0.0.1:8301",
		" consul-0.consul:9301 ":      "consul-0.consul:9301",
		"::1":                         "[::1]:8301",
		"[::1]":                       "[::1]:8301",
		"tcp://[0:0::1]:1":            "[::1]:1",
		"HTTPS://example.com/legate/": "https://example.com/legate",
		"ws://example.com:8500":       "http://example.com:8500",
		"":                            "",
		"host:0":                      "",
		"host:http":                   "",
		"example.com/legate":          "",
		"provider=aws tag_key=x":      "",
		"https://":                    "",
		"https://h:99999":             "",
		"https://user:secret@h":       "",
		"https://h/?token=secret":     "",
		"ftp://h":                     "",
	} {
		got, err := ParseAddress(text)
		if got.Target != want || (err == nil) != (want != "") || err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("ParseAddress(%q) = %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestWithCATakesOnlyCertificatesAndOnlyForHTTPS(t *testing.T) {
	ca, err := NewClusterCA()
	check(t, err)
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Certificate}))
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: ca.Seed}))
	https := Address{Target: "https://h"}
	if got, err := https.WithCA([]byte("\ufeff" + strings.ReplaceAll(certificate+key, "\n", "\r\n"))); err != nil || got.CA != string(ca.Certificate) {
		t.Errorf("a certificate beside a key gave %d bytes, %v", len(got.CA), err)
	}
	for name, c := range map[string]struct {
		address Address
		text    string
	}{
		"no certificate": {https, key},
		"a whole bundle": {https, strings.Repeat(certificate, maxCACerts+1)},
		"a cluster port": {Address{Target: "h:8301"}, certificate},
	} {
		if _, err := c.address.WithCA([]byte(c.text)); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}
