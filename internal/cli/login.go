package cli

func loginCommands() []Command { return nil }
