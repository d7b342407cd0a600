// Package demo shows the mesh at work: an agent, two services and their sidecars
// on free ports, a call, a deny that cuts it and an allow that restores it. Each
// step prints what it saw, and fails if that is not what it claims.
package demo

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/telemetry"
)

// Options say how the demo runs.
type Options struct {
	Out io.Writer // the story
	Log io.Writer // errors of the agent and the sidecars
	// Once ends the demo after its last step. Otherwise it runs until its context ends.
	Once bool
	// Program is how the user runs this binary, for the commands to try.
	Program string
}

type demo struct {
	Options
	mesh
	logs *telemetry.Logs
}

// Run runs the demo, and returns nil only if every step did what it shows.
func Run(ctx context.Context, options Options) error {
	logs, err := telemetry.OpenLogs(options.Log, telemetry.LogOptions{Name: "demo", Level: slog.LevelError})
	if err != nil {
		return err
	}
	defer func() { _ = logs.Close() }()
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	d := &demo{Options: options, mesh: mesh{log: logs.Logger(), fail: fail}, logs: logs}
	if d.ports, err = freePorts(ctx); err != nil {
		return err
	}
	defer d.stop()
	for i, step := range []struct {
		title string
		run   func(context.Context) error
	}{
		{"Start an agent, two services and a sidecar for each", d.start},
		{"web calls api through the sidecars", d.call},
		{"Each side proves who it is, with a certificate from the agent's CA", d.showIdentities},
		{"Deny web => api", d.deny},
		{"Allow web => api", d.allow},
	} {
		d.printf("%d. %s\n", i+1, step.title)
		if err := step.run(running); err != nil {
			return fmt.Errorf("step %d of the demo failed: %w", i+1, errors.Join(err, context.Cause(running)))
		}
		d.printf("\n")
	}
	if d.Once {
		d.printf("Every step did what it shows.\n")
		return nil
	}
	d.invite()
	<-running.Done()
	if ctx.Err() != nil {
		return nil // the user ended it
	}
	return context.Cause(running)
}

func (d *demo) printf(format string, args ...any) { _, _ = fmt.Fprintf(d.Out, format, args...) }

func (d *demo) start(ctx context.Context) error {
	p := d.ports
	if err := d.startAgent(ctx, d.logs); err != nil {
		return err
	}
	d.printf("   agent  %s\n", url(p.http))
	if err := d.startService(ctx, "api", apiApp(), p.api, p.apiSidecar); err != nil {
		return err
	}
	d.printf("   api    %s, its sidecar on port %d\n", url(p.api), p.apiSidecar)
	if err := d.startService(ctx, "web", webApp(url(p.upstream)), p.web, p.webSidecar, api.Upstream{DestinationName: "api", LocalBindPort: p.upstream}); err != nil {
		return err
	}
	d.printf("   web    %s, its sidecar on port %d\n", url(p.web), p.webSidecar)
	return nil
}

func (d *demo) call(ctx context.Context) error {
	p := d.ports
	d.printf("   web --> :%d sidecar ==mutual TLS==> :%d sidecar --> :%d api\n", p.upstream, p.apiSidecar, p.api)
	return d.showCall(ctx)
}

func (d *demo) showCall(ctx context.Context) error {
	return await(ctx, "a call to work", func() error {
		reply, err := get(ctx, url(d.ports.web))
		if err != nil {
			return err
		}
		if !strings.Contains(reply, greeting) {
			return fmt.Errorf("web answered %q", reply)
		}
		d.printf("   %s\n", reply)
		return nil
	})
}

func (d *demo) showIdentities(ctx context.Context) error {
	for _, name := range []string{"web", "api"} {
		identity, err := d.identityOf(ctx, name)
		if err != nil {
			return err
		}
		d.printf("   %s  %s\n", name, identity)
	}
	return nil
}

func (d *demo) deny(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	response, err := open(ctx, url(d.ports.upstream)+"/stream")
	if err != nil {
		return fmt.Errorf("opening a connection to cut: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	stream := bufio.NewReader(response.Body)
	if line, err := stream.ReadString('\n'); err != nil || !strings.Contains(line, greeting) {
		return errors.Join(fmt.Errorf("the connection to cut began with %q", line), err)
	}
	began := time.Now()
	if err := d.setIntention(ctx, api.IntentionActionDeny); err != nil {
		return err
	}
	if _, _ = io.Copy(io.Discard, stream); ctx.Err() != nil {
		return errors.New("the open connection was not cut")
	}
	d.printf("   a connection that was open was cut after %v\n", time.Since(began).Round(100*time.Microsecond))
	reply, refusal := get(ctx, url(d.ports.web))
	if refusal == nil {
		return fmt.Errorf("a new call got through: %s", reply)
	}
	d.printf("   a new call fails: %v\n", refusal)
	return nil
}

func (d *demo) allow(ctx context.Context) error {
	if err := d.setIntention(ctx, api.IntentionActionAllow); err != nil {
		return err
	}
	return d.showCall(ctx)
}

func (d *demo) invite() {
	d.printf(`It is all still running. Try these in another terminal; Ctrl-C here ends it.

   export LEGATE_HTTP_ADDR=%[2]s
   curl %[3]s
   %[1]s intention create -replace -deny web api
   curl %[3]s
   %[1]s intention create -replace -allow web api
   %[1]s catalog services
   curl %[4]s/stream
   dig @%[5]s -p %[6]d api.service.consul SRV
`, d.Program, address(d.ports.http), url(d.ports.web), url(d.ports.upstream), loopback, d.ports.dns)
}
