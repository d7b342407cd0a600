package cli

import (
	"context"
	"net"
	"os/exec"
	"runtime"
	"sync"

	"github.com/hashicorp/consul/api"
)

func vncCommands() []Command {
	return []Command{{
		Name:     "vnc",
		Synopsis: "Open the screen of a node or a service",
		Args:     "TARGET",
		Help: `Forwards a free local port to the target's VNC server, prints its vnc:// URL, and opens that in this machine's viewer if there is one. It runs until it is interrupted. The viewer asks for any password.

TARGET is service/NAME, node/NAME, or a node's bare name.`,
		Example: "legate vnc node/mac-7\nlegate vnc -wait 2m service/build-vm",
		Setup:   setupVNC,
	}}
}

func setupVNC(f *Flags) Action {
	agent, wait := f.Agent(), waitFlag(f)
	port := f.String("port", "5900", "The VNC server's `port`.")
	onlyPrint := f.Bool("print", false, "Only print the URL, and open no viewer.")
	return agent.Run(func(ctx context.Context, c *Console, client *api.Client, args []string) error {
		request, err := parseMachine(args[0])
		if err != nil {
			return err
		}
		if request.Port, err = parsePort(*port); err != nil {
			return err
		}
		var viewer sync.WaitGroup
		defer viewer.Wait()
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		return runForwarder(ctx, newForwarder(c, client, request, *wait), 0, func(address net.Addr) {
			url := "vnc://" + address.String()
			if c.Println(url); *onlyPrint {
				return
			}
			viewer.Go(func() {
				if opener(ctx, url).Run() != nil && ctx.Err() == nil {
					c.Warnf("No viewer opened: point one at that URL. Ctrl-C ends the forward.")
				}
			})
		})
	})
}

// opener returns the command that hands a URL to the desktop.
func opener(ctx context.Context, url string) *exec.Cmd {
	switch runtime.GOOS {
	case "darwin":
		return exec.CommandContext(ctx, "open", url)
	case "windows":
		return exec.CommandContext(ctx, "rundll32", "url.dll,FileProtocolHandler", url)
	}
	return exec.CommandContext(ctx, "xdg-open", url)
}
