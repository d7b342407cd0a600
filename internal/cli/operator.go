package cli

func operatorCommands() []Command { return nil }
