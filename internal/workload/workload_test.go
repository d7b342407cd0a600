package workload

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/consul/api"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/legate-mesh/legate/internal/jobspec"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestRestartsFollowThePolicy(t *testing.T) {
	const never = -1
	policy := jobspec.Restart{Attempts: 2, Interval: time.Minute, Delay: 5 * time.Second}
	waiting := policy
	waiting.Wait = true
	for name, c := range map[string]struct {
		policy   jobspec.Restart
		failures []int // in seconds from the start
		delays   []int
	}{
		"attempts run out":         {policy, []int{1, 7, 13}, []int{5, 5, never}},
		"a new interval has more":  {policy, []int{1, 7, 61, 70, 80}, []int{5, 5, 5, 5, never}},
		"delay waits the rest out": {waiting, []int{1, 7, 20, 60}, []int{5, 5, 40, 5}},
		"no attempts":              {jobspec.Restart{Interval: time.Minute}, []int{100}, []int{never}},
	} {
		start := time.Now()
		budget := restartBudget{policy: c.policy, since: start}
		for i, at := range c.failures {
			delay, allowed := budget.spend(start.Add(time.Duration(at) * time.Second))
			if want := c.delays[i]; allowed != (want != never) || allowed && delay != time.Duration(want)*time.Second {
				t.Errorf("%s: failure %d waits %v (allowed: %v), want %d s", name, i, delay, allowed, want)
			}
		}
	}
}

func TestACommandInheritsNoCredential(t *testing.T) {
	for secret, c := range map[string]struct {
		environ []string
		want    environment
	}{
		"root": {
			[]string{"HOME=/root", "USER=root", "MY_TOKEN=root", "LEGATE_HTTP_TOKEN=other", "CONSUL_HTTP_TOKEN_FILE=/t", "CONSUL_HTTP_AUTH=a:b", "LEGATE_HTTP_ADDR=x", "CONSUL_CLIENT_KEY=k"},
			environment{"HOME": "/root", "USER": "root"},
		},
		"a-long-secret": {[]string{"HEADER=Bearer a-long-secret", "CONSUL_TOKEN=x", "CONSUL_LOCK_HELD=true"}, environment{"CONSUL_LOCK_HELD": "true"}},
		"":              {[]string{"A_TOKEN=", "B=c=d"}, environment{"A_TOKEN": "", "B": "c=d"}},
	} {
		c.want["CONSUL_HTTP_ADDR"] = "agent:1"
		o := Options{Agent: &api.Config{Token: secret}, Address: "agent:1", Environ: c.environ}
		if got := o.baseEnvironment(); !maps.Equal(got, c.want) {
			t.Errorf("with the token %q: got %v, want %v", secret, got, c.want)
		}
	}
}

func TestBasicAuthIsDroppedUnderAnyName(t *testing.T) {
	for _, password := range []string{"root", "a-long-password"} {
		o := Options{
			Agent: &api.Config{HttpAuth: &api.HttpBasicAuth{Username: "me", Password: password}}, Address: "agent:1",
			Environ: []string{"HOME=/root", "LOGIN=me:" + password, "URL=https://me:" + password + "@agent"},
		}
		env := o.baseEnvironment()
		if env["HOME"] != "/root" || env["LOGIN"] != "" || len(password) >= distinctiveSecret && env["URL"] != "" {
			t.Errorf("with the password %q: got %v", password, env)
		}
	}
}

func TestOutputIsPrefixedHoweverItIsCutUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		writes := rapid.SliceOf(rapid.StringOf(rapid.RuneFrom([]rune("aé\n")))).Draw(t, "writes")
		var got, want strings.Builder
		stdout, _ := (&output{stdout: &got}).writers("t")
		for _, text := range writes {
			_, _ = stdout.Write([]byte(text))
		}
		stdout.flush()
		for line := range strings.Lines(strings.Join(writes, "")) {
			want.WriteString("[t] " + strings.TrimSuffix(line, "\n") + "\n")
		}
		if got.String() != want.String() {
			t.Fatalf("got %q, want %q", got.String(), want.String())
		}
	})
}

func TestALineWithNoEndIsNotHeldForEver(t *testing.T) {
	var got strings.Builder
	stdout, _ := (&output{stdout: &got}).writers("t")
	for range 100 {
		_, _ = stdout.Write(make([]byte, maxLine/8))
	}
	if len(stdout.partial) >= maxLine || got.Len() < 96*maxLine/8 {
		t.Errorf("%d bytes are held, and %d written", len(stdout.partial), got.Len())
	}
}

func TestAnOutageCostsTwoLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		start := time.Now()
		var renewedAt []time.Duration
		stop := inBackground(func(ctx context.Context) {
			keepLease(ctx, slog.New(slog.NewTextHandler(&log, nil)), "token", func(context.Context) error {
				if at := time.Since(start); at < 2*time.Second || at > time.Minute {
					renewedAt = append(renewedAt, at)
					return nil
				}
				return errors.New("down")
			})
		})
		time.Sleep(time.Minute + 5*time.Second)
		stop()
		if strings.Count(log.String(), "\n") != 2 || renewedAt[1] > time.Minute+renewRetry {
			t.Errorf("renewed at %v, with the log:\n%s", renewedAt, log.String())
		}
	})
}
