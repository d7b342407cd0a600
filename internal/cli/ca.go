package cli

func caCommands() []Command { return nil }
