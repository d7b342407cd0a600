package cli

func maintCommands() []Command { return nil }
