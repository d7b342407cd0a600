package cli

func joinTokenCommands() []Command { return nil }
