package cli

func runtimeCommands() []Command { return nil }
