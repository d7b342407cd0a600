package cli

func serviceCommands() []Command { return nil }
