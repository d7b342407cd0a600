package workload

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/hashicorp/consul/api"
)

// shareTLS puts the caller's TLS settings in env, with copies in place of the
// files. It adds nothing for an agent that is reached in plain text with no files.
func shareTLS(env environment, agent *api.Config, private func() (string, error)) error {
	settings := agent.TLSConfig
	for _, shared := range []struct{ variable, source, name string }{
		{"CONSUL_CACERT", settings.CAFile, "consul_ca_file.pem"},
		{"CONSUL_CAPATH", settings.CAPath, "consul_ca_path"},
		{"CONSUL_CLIENT_CERT", settings.CertFile, "consul_cert_file.pem"},
		{"CONSUL_CLIENT_KEY", settings.KeyFile, "consul_key_file.pem"},
	} {
		if shared.source == "" {
			continue
		}
		dir, err := private()
		if err == nil {
			env[shared.variable] = filepath.Join(dir, shared.name)
			err = copyPrivately(shared.source, env[shared.variable])
		}
		if err != nil {
			return fmt.Errorf("copying the file of %s: %w", shared.variable, err)
		}
	}
	if secure := agent.Scheme == "https"; secure || len(env) > 0 {
		env["CONSUL_HTTP_SSL"] = strconv.FormatBool(secure)
		env["CONSUL_HTTP_SSL_VERIFY"] = strconv.FormatBool(!settings.InsecureSkipVerify)
		if settings.Address != "" {
			env["CONSUL_TLS_SERVER_NAME"] = settings.Address
		}
	}
	return nil
}

// copyPrivately copies a file or a directory of files, for this user alone.
func copyPrivately(source, target string) error {
	source, err := filepath.EvalSymlinks(source)
	if err != nil {
		return err
	}
	return filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		within, err := filepath.Rel(source, path)
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return os.Mkdir(filepath.Join(target, within), 0o700)
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(target, within), data, 0o600)
	})
}
