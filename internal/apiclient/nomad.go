package apiclient

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// sharedFile returns the TLS file that a variable names. Nomad gives a native
// task its copies as /secrets/NAME, which is right only inside a container or a
// chroot. Under raw_exec they are in NOMAD_SECRETS_DIR.
func sharedFile(getenv func(string) string, name string) string {
	path := Env(getenv, name)
	file, shared := strings.CutPrefix(path, "/secrets/")
	secrets := getenv("NOMAD_SECRETS_DIR")
	if !shared || secrets == "" {
		return path
	}
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return path
	}
	return filepath.Join(secrets, file)
}
