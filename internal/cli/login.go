package cli

import (
	"errors"
	"io"

	"github.com/hashicorp/consul/api"

	"github.com/legate-mesh/legate/internal/datadir"
)

func loginCommands() []Command {
	return []Command{
		{
			Name: "login", Synopsis: "Trade a JWT for a token", Setup: loginAction,
			Help:    "Writes the new token's secret to a file that only this user can read. It works on every agent at once.",
			Example: "legate login -method ci -bearer-token-file jwt -token-sink-file legate.token",
		},
		{
			Name: "logout", Synopsis: "Delete a token that came from a login", Setup: logoutAction,
			Example: "legate logout -token-file legate.token",
		},
	}
}

func loginAction(f *Flags) Action {
	method := f.String("method", "", "The auth method's `name`. Required.")
	bearerFile := f.String("bearer-token-file", "", "The `file` that holds the JWT, or - for standard input. Required.")
	sink := f.String("token-sink-file", "", "The `file` to write the token's secret to. Required.")
	kind := f.String("type", "", "The auth method's `type`, jwt or kubernetes. It need not be given.")
	meta := f.Pairs("meta", "A `KEY=VALUE` for the token's description.")
	return aclAction(f, func(call aclCall) error {
		switch {
		case *method == "":
			return Usagef("Missing required '-method' flag")
		case *sink == "":
			return Usagef("Missing required '-token-sink-file' flag")
		case *kind != "" && *kind != "jwt" && *kind != "kubernetes":
			return Usagef("The -type %q is not supported: use jwt or kubernetes", *kind)
		case *bearerFile == "":
			return Usagef("Missing required '-bearer-token-file' flag")
		}
		bearer, err := secretIn(call.File(*bearerFile))
		if err != nil {
			return Failf(1, "Error reading the bearer token: %v", err)
		}
		token, _, err := call.Login(&api.ACLLoginParams{AuthMethod: *method, BearerToken: bearer, Meta: meta}, call.write)
		if err != nil {
			return Failf(1, "Error logging in: %v", err)
		}
		err = datadir.ReplaceFile(*sink, func(w io.Writer) error {
			_, err := io.WriteString(w, token.SecretID)
			return err
		})
		if err != nil {
			// Nobody else has the secret, so nobody else could log it out.
			call.write.Token = token.SecretID
			_, logoutErr := call.Logout(call.write)
			return Failf(1, "Error writing token to file sink: %v", errors.Join(err, logoutErr))
		}
		return nil
	})
}

func logoutAction(f *Flags) Action {
	return aclAction(f, func(call aclCall) error {
		if _, err := call.Logout(call.write); err != nil {
			return Failf(1, "Error destroying token: %v", err)
		}
		return nil
	})
}
