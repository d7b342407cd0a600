package cli

func watchCommands() []Command { return nil }
