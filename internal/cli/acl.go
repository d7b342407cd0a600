package cli

func aclCommands() []Command { return nil }
