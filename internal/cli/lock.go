package cli

func lockCommands() []Command { return nil }
