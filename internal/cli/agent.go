package cli

func agentCommands() []Command { return nil }
