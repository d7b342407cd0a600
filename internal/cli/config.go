package cli

func configCommands() []Command { return nil }
