package cli

func snapshotCommands() []Command { return nil }
