package cli

func eventCommands() []Command { return nil }
