package cli

func tlsCommands() []Command { return nil }
