package cli

func kvCommands() []Command { return nil }
