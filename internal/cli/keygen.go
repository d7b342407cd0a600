package cli

import (
	"context"
	"crypto/rand"
	"encoding/base64"
)

func keygenCommands() []Command {
	return []Command{{
		Name:     "keygen",
		Synopsis: "Make a key for the encrypt setting",
		Help:     "Prints 32 random bytes in base64. Agents that share the key may join one another.",
		Example:  "legate keygen",
		Setup: func(*Flags) Action {
			return func(_ context.Context, c *Console, _ []string) error {
				key := make([]byte, 32)
				if _, err := rand.Read(key); err != nil {
					return err
				}
				c.Println(base64.StdEncoding.EncodeToString(key))
				return nil
			}
		},
	}}
}
