package token

import (
	"bytes"
	"context"
	"log/slog"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/legate-mesh/legate/internal/acl"
	"github.com/legate-mesh/legate/internal/leader"
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/ops"
	"github.com/legate-mesh/legate/internal/state"
)

func TestRequestsThatAreRefusedChangeNothing(t *testing.T) {
	c := newCluster(t)
	old, id := c.newToken(time.Hour), model.NewID()
	before := c.store.View().Tokens()
	grants := func(g model.Grants) Request { return Request{Token: model.Token{Grants: g}} }
	for want, request := range map[string]Request{
		"SecretID is not a valid UUID": {Token: model.Token{SecretID: "hunter2"}},
		"reserved":                     {Token: model.Token{AccessorID: model.AnonymousAccessor}},
		"cannot also be":               {Token: model.Token{AccessorID: id, SecretID: id}},
		"SecretID is already in use":   {Token: model.Token{SecretID: old.AccessorID}},
		"AccessorID is already in use": {Token: model.Token{AccessorID: strings.ToUpper(old.AccessorID)}},
		"outside of login":             {Token: model.Token{AuthMethod: "ci"}},
		"has passed":                   {Token: model.Token{ExpirationTime: new(time.Now().Add(-time.Second))}},
		"after the year":               {Token: model.Token{ExpirationTime: new(time.Date(9999, 12, 31, 23, 0, 0, 0, time.UTC))}},
		"with its unit":                {ExpirationTTL: 3600},
		"cannot both":                  {Token: model.Token{ExpirationTime: old.ExpirationTime}, ExpirationTTL: model.Duration(time.Hour)},
		"No such ACL role":             {Token: model.Token{Roles: []model.ACLLink{{Name: "none"}}}},
		"No such ACL policy":           grants(model.Grants{Policies: []model.ACLLink{{ID: id}}}),
		"invalid name":                 grants(model.Grants{ServiceIdentities: []model.ServiceIdentity{{ServiceName: "*"}}}),
		"missing its Datacenter":       grants(model.Grants{NodeIdentities: []model.NodeIdentity{{NodeName: "n"}}}),
		"Invalid templated policy":     grants(model.Grants{TemplatedPolicies: []model.TemplatedPolicy{{TemplateName: "x"}}}),
	} {
		if _, err := c.Create(t.Context(), c.root, request); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("create: got %v, want %q", err, want)
		}
	}
	for want, request := range map[string]Request{
		"SecretID": {Token: model.Token{SecretID: id}}, "AccessorID": {Token: model.Token{AccessorID: id}},
		"Local": {Token: model.Token{Local: true}}, "AuthMethod": {Token: model.Token{AuthMethod: "ci"}},
		"expiration": {ExpirationTTL: model.Duration(2 * time.Hour)},
	} {
		if _, err := c.Update(t.Context(), c.root, old.AccessorID, request); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("update: got %v, want %q", err, want)
		}
	}
	if !reflect.DeepEqual(c.store.View().Tokens(), before) {
		t.Error("the tokens changed")
	}
}

func TestOnlyACLWriteShowsSecrets(t *testing.T) {
	c := newCluster(t)
	token := c.newToken(0)
	for level, want := range map[acl.Level]string{acl.Read: hiddenSecret, acl.Write: token.SecretID} {
		rights := ops.RightsOf(acl.Compile(false, []acl.Rule{{Resource: acl.ACL, Level: level}}).For("reader"))
		shown := append(must(Tokens(Filter{}).Fetch(c.store.View(), rights)),
			must(ByAccessor(token.AccessorID).Fetch(c.store.View(), rights)), must(Expand(token.AccessorID).Fetch(c.store.View(), rights)).Token)
		for _, got := range shown {
			if got.AccessorID == token.AccessorID && got.SecretID != want {
				t.Errorf("acl:%s sees %q", level, got.SecretID)
			}
		}
	}
	var sent bytes.Buffer
	if err := c.store.View().Extract(state.TokenTopic(digestOf(token.SecretID))).Write(&sent); err != nil {
		t.Fatal(err)
	}
	if !bytes.Contains(sent.Bytes(), []byte(token.AccessorID)) || bytes.Contains(sent.Bytes(), []byte(token.SecretID)) {
		t.Error("a client must be sent the token without its secret")
	}
}

func TestTheLeaderRemovesExpiredTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		term, end := context.WithCancel(t.Context())
		var leading sync.WaitGroup
		defer leading.Wait()
		defer end()
		quiet := slog.New(slog.DiscardHandler)
		leading.Go(func() {
			leader.Serve(term, Duties(leader.Cluster{Store: c.store, Log: c.log, Logger: quiet}, "root"), func() {}, quiet)
		})
		long, short := c.newToken(time.Hour), c.newToken(time.Minute)
		clone := must(c.Clone(t.Context(), c.root, short.AccessorID, ""))

		// What is indexed only in memory must come back from a snapshot.
		var snapshot bytes.Buffer
		synctest.Wait()
		if err := c.store.View().Write(&snapshot); err != nil {
			t.Fatal(err)
		}
		c.store.Replace(must(state.ReadView(&snapshot)))
		time.Sleep(time.Minute + time.Second)
		if view := c.store.View(); view.Token(short.AccessorID) != nil || view.Token(clone.AccessorID) != nil || view.Token(long.AccessorID) == nil {
			t.Error("after a minute, only the token of an hour should be left")
		}
	})
}
