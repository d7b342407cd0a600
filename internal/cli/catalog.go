package cli

func catalogCommands() []Command { return nil }
