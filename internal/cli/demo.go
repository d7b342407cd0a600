package cli

func demoCommands() []Command { return nil }
