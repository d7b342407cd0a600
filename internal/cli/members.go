package cli

func memberCommands() []Command { return nil }
