package cli

import (
	"strings"
	"testing"

	"github.com/legate-mesh/legate/internal/tunnel"
)

func TestALoginGivesAUserAndAStableHostName(t *testing.T) {
	for login, want := range map[string]string{
		"mac-7":                " mac-7.node.legate",
		"admin@node/Mac-7":     "admin mac-7.node.legate",
		"me@corp@service/vm@2": "me@corp vm+402.service.legate",
		"node/-oX=$(id) y":     " +2dox+3d+24+28id+29+20y.node.legate",
	} {
		user, request, err := parseLogin(login)
		if got := user + " " + hostName(request); err != nil || got != want {
			t.Errorf("%s gives %q, %v; want %q", login, got, err, want)
		}
	}
}

func TestTheProxyCommandQuotesItsWordsAndHoldsNoToken(t *testing.T) {
	f, _ := sshCommands()[0].flags()
	if err := f.Parse([]string{"-token=s3cret", "-wait=1m", "-i=key", "-ca-file=my ca.pem"}); err != nil {
		t.Fatal(err)
	}
	got := sshProxyCommand("legate", f, tunnel.Request{Service: "a'; %h"})
	if want := `legate port-forward -stdio '-ca-file=my ca.pem' '-wait=1m0s' 'service/a'\''; %%h' %p`; got != want || strings.Contains(got, "s3cret") {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
