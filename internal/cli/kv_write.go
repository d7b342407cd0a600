package cli

import (
	"context"
	"encoding/base64"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"
)

var errCASNeedsIndex = Failf(1, "Must specify -modify-index with -cas!")

type kvPut struct {
	flags                         *Flags
	agent                         *AgentFlags
	pair                          api.KVPair
	acquire, release, cas, base64 bool
	ttl                           time.Duration
}

func kvPutCommand() Command {
	return Command{
		Name:     "kv put",
		Synopsis: "Write a key",
		Args:     "[KEY] [DATA]",
		Help:     `DATA is the value itself, @FILE for a file's bytes, or - for standard input. Without it the value is empty.`,
		Example: `legate kv put app/port 8080
legate kv put app/license @license.txt
# Only if the key does not exist yet:
legate kv put -cas -modify-index=0 app/owner me`,
		Setup: func(f *Flags) Action {
			p := kvPut{flags: f, agent: f.Cluster()}
			f.BoolVar(&p.acquire, "acquire", false, "Lock the key for -session as it is written.")
			f.BoolVar(&p.release, "release", false, "Give up the lock that -session holds on the key.")
			f.StringVar(&p.pair.Session, "session", "", "The session's `ID`, for -acquire and -release.")
			f.BoolVar(&p.cas, "cas", false, "Write only if the key's ModifyIndex is -modify-index.")
			f.Uint64Var(&p.pair.ModifyIndex, "modify-index", 0, "With -cas: the `index` that the key must have, or 0 if it must not exist.")
			f.Uint64Var(&p.pair.Flags, "flags", 0, "A `number` of your own to store with the key.")
			f.BoolVar(&p.base64, "base64", false, "Decode DATA from base64.")
			f.DurationVar(&p.ttl, "ttl", 0, "Delete the key after this long, unless it is written again.")
			return p.run
		},
	}
}

func (p *kvPut) run(ctx context.Context, c *Console, args []string) error {
	p.pair.Key = keyArgument(args)
	switch {
	case p.pair.Key == "":
		return errMissingKey
	case p.cas && !p.flags.IsSet("modify-index"):
		return errCASNeedsIndex
	case !p.cas && p.pair.ModifyIndex != 0:
		return Failf(1, "Cannot specify -modify-index without -cas!")
	case (p.acquire || p.release) && p.pair.Session == "":
		return Failf(1, "Error! Missing -session (required with -acquire and -release)")
	case p.acquire && p.release, p.cas && (p.acquire || p.release):
		return Usagef("give only one of -cas, -acquire and -release")
	}
	if err := p.readValue(c, args[1:]); err != nil {
		return err
	}
	client, err := p.client()
	if err != nil {
		return err
	}
	return p.write(c, client.KV(), (&api.WriteOptions{}).WithContext(ctx))
}

func (p *kvPut) readValue(c *Console, data []string) (err error) {
	if len(data) == 0 {
		return nil
	}
	if p.pair.Value, err = c.Data(data[0]); err != nil {
		return Failf(1, "Error! Failed to read the data: %v", err)
	}
	if p.base64 {
		if p.pair.Value, err = base64.StdEncoding.DecodeString(strings.TrimSpace(string(p.pair.Value))); err != nil {
			return Failf(1, "Error! Cannot base 64 decode data: %v", err)
		}
	}
	return nil
}

func (p *kvPut) client() (*api.Client, error) {
	config, err := p.agent.Config()
	if err != nil {
		return nil, err
	}
	if p.flags.IsSet("ttl") {
		config.HttpClient.Transport = withParameter{next: config.HttpClient.Transport, name: "ttl", value: p.ttl.String()}
	}
	return api.NewClient(config)
}

func (p *kvPut) write(c *Console, kv *api.KV, options *api.WriteOptions) error {
	key := p.pair.Key
	var conditional func(*api.KVPair, *api.WriteOptions) (bool, *api.WriteMeta, error)
	success, refusal := "Success! Data written to: "+key, ""
	switch {
	case p.cas:
		conditional, refusal = kv.CAS, "Error! Did not write to "+key+": CAS failed"
	case p.acquire:
		conditional, success, refusal = kv.Acquire, "Success! Lock acquired on: "+key, "Error! Did not acquire lock"
	case p.release:
		conditional, success, refusal = kv.Release, "Success! Lock released on: "+key, "Error! Did not release lock"
	}
	var err error
	written := true
	if conditional == nil {
		_, err = kv.Put(&p.pair, options)
	} else {
		written, _, err = conditional(&p.pair, options)
	}
	switch {
	case err != nil:
		return Failf(1, "Error! Failed writing data: %v", err)
	case !written:
		return Failf(1, "%s", refusal)
	}
	c.Println(success)
	return nil
}

// withParameter adds a query parameter that consul/api has no field for.
type withParameter struct {
	next        http.RoundTripper
	name, value string
}

func (w withParameter) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	query := request.URL.Query()
	query.Set(w.name, w.value)
	request.URL.RawQuery = query.Encode()
	return w.next.RoundTrip(request)
}

type kvDelete struct {
	cas, recurse bool
	modifyIndex  uint64
}

func kvDeleteCommand() Command {
	return Command{
		Name:     "kv delete",
		Synopsis: "Delete a key, or everything under a prefix",
		Args:     "[KEY_OR_PREFIX]",
		Help:     "A prefix is plain text: app also covers apple. Deleting a key that does not exist succeeds.",
		Example:  "legate kv delete app/port\nlegate kv delete -recurse app/",
		Setup: func(f *Flags) Action {
			var d kvDelete
			f.BoolVar(&d.recurse, "recurse", false, "Delete every key under the prefix.")
			f.BoolVar(&d.cas, "cas", false, "Delete only if the key's ModifyIndex is -modify-index.")
			f.Uint64Var(&d.modifyIndex, "modify-index", 0, "With -cas: the `index` that the key must have.")
			return f.Cluster().Run(d.run)
		},
	}
}

func (d *kvDelete) run(ctx context.Context, c *Console, client *api.Client, args []string) error {
	key, options := keyArgument(args), (&api.WriteOptions{}).WithContext(ctx)
	switch {
	case key == "" && !d.recurse:
		return errMissingKey
	case d.cas && d.modifyIndex == 0:
		return errCASNeedsIndex
	case !d.cas && d.modifyIndex != 0:
		return Failf(1, "Cannot specify -modify-index without -cas!")
	case d.cas && d.recurse:
		return Failf(1, "Cannot specify both -cas and -recurse!")
	case d.recurse:
		if _, err := client.KV().DeleteTree(key, options); err != nil {
			return Failf(1, "Error! Did not delete prefix %s: %v", key, err)
		}
		c.Println("Success! Deleted keys with prefix: " + key)
		return nil
	case d.cas:
		deleted, _, err := client.KV().DeleteCAS(&api.KVPair{Key: key, ModifyIndex: d.modifyIndex}, options)
		if err != nil {
			return Failf(1, "Error! Did not delete key %s: %v", key, err)
		}
		if !deleted {
			return Failf(1, "Error! Did not delete key %s: CAS failed", key)
		}
	default:
		if _, err := client.KV().Delete(key, options); err != nil {
			return Failf(1, "Error deleting key %s: %v", key, err)
		}
	}
	c.Println("Success! Deleted key: " + key)
	return nil
}
