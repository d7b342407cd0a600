package cli

import (
	"context"
	"fmt"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/document"
)

func caCommands() []Command {
	return []Command{{
		Name:     "connect ca",
		Synopsis: "Work with the mesh's certificate authority",
	}, {
		Name:     "connect ca get-config",
		Synopsis: "Show the CA's configuration",
		Help:     "Prints JSON that set-config takes back. The root's private key is never shown.",
		Example:  "legate connect ca get-config > ca.json",
		Setup:    setUpGetCAConfig,
	}, {
		Name:     "connect ca set-config",
		Synopsis: "Replace the CA's configuration",
		Help: "A setting that the file leaves out returns to its default. A new PrivateKey, RootCert, " +
			"PrivateKeyType or PrivateKeyBits rotates the root, which fails no connection.",
		Example: "legate connect ca set-config -config-file ca.json",
		Setup:   setUpSetCAConfig,
	}, {
		Name:     "connect ca rotate",
		Synopsis: "Replace the root with one on a new key",
		Help: "The old root vouches for the new one and stays trusted until its last leaf has expired, so no " +
			"connection fails. A root of your own is replaced by a self-signed one; to bring another, use set-config.",
		Example: "legate connect ca rotate",
		Setup:   setUpRotateCA,
	}}
}

func setUpGetCAConfig(f *Flags) Action {
	agent := f.Cluster()
	return agent.Run(func(ctx context.Context, c *Console, client *api.Client, _ []string) error {
		config, _, err := client.Connect().CAGetConfig(agent.Query().WithContext(ctx))
		if err != nil {
			return fmt.Errorf("querying CA configuration: %w", err)
		}
		return c.JSON(config)
	})
}

func forceRotationFlag(f *Flags) *bool {
	return f.Bool("force-without-cross-signing", false, "Rotate even if the old root cannot vouch for the new one. Connections may then fail for a moment.")
}

func setUpSetCAConfig(f *Flags) Action {
	path := f.String("config-file", "", "The JSON `file` that holds the configuration, or - for standard input.")
	force := forceRotationFlag(f)
	return f.Cluster().Run(func(ctx context.Context, c *Console, client *api.Client, _ []string) error {
		if *path == "" {
			return Usagef("the -config-file flag is required")
		}
		data, err := c.File(*path)
		if err != nil {
			return err
		}
		var config api.CAConfig
		if err := document.DecodeJSON(data, &config); err != nil {
			return document.InFile(*path, err)
		}
		config.ForceWithoutCrossSigning = config.ForceWithoutCrossSigning || *force
		if _, err := client.Connect().CASetConfig(&config, new(api.WriteOptions).WithContext(ctx)); err != nil {
			return fmt.Errorf("setting CA configuration: %w", err)
		}
		c.Println("Configuration updated!")
		return nil
	})
}

func setUpRotateCA(f *Flags) Action {
	force := forceRotationFlag(f)
	return f.Cluster().Run(func(ctx context.Context, c *Console, client *api.Client, _ []string) error {
		ca, read := client.Connect(), new(api.QueryOptions).WithContext(ctx)
		config, _, err := ca.CAGetConfig(read)
		if err != nil {
			return fmt.Errorf("querying CA configuration: %w", err)
		}
		delete(config.Config, "RootCert")
		config.Config["Rotate"], config.ForceWithoutCrossSigning = true, *force
		if _, err := ca.CASetConfig(config, new(api.WriteOptions).WithContext(ctx)); err != nil {
			return fmt.Errorf("rotating the root: %w", err)
		}
		roots, _, err := ca.CARoots(read)
		if err != nil {
			return fmt.Errorf("reading the new root: %w", err)
		}
		c.Printf("The active root is now %s\n", roots.ActiveRootID)
		return nil
	})
}
