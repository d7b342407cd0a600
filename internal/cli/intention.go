package cli

func intentionCommands() []Command { return nil }
