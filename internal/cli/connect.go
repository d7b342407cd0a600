package cli

func connectCommands() []Command {
	return []Command{
		{Name: "connect", Synopsis: "Work with the service mesh"},
		envoyCommand(),
		proxyCommand(),
	}
}
