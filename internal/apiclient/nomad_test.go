package apiclient

import (
	"path/filepath"
	"testing"
)

func TestFilesThatNomadShares(t *testing.T) {
	const shared, secrets = "/secrets/consul_ca_file.pem", "/nomad/alloc/1/api/secrets"
	for name, tt := range map[string]struct{ path, secretsDir, want string }{
		"under raw_exec":     {shared, secrets, filepath.Join(secrets, "consul_ca_file.pem")},
		"outside Nomad":      {shared, "", shared},
		"the job's own file": {"/etc/missing/ca.pem", secrets, "/etc/missing/ca.pem"},
		"a similar name":     {"/secrets-old/ca.pem", secrets, "/secrets-old/ca.pem"},
		"no file":            {"", secrets, ""},
	} {
		env := environment{"CONSUL_CACERT": tt.path, "NOMAD_SECRETS_DIR": tt.secretsDir}
		if got := sharedFile(env.get, "CACERT"); got != tt.want {
			t.Errorf("%s: %q, want %q", name, got, tt.want)
		}
	}
}
