//go:build interop

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/legate-mesh/legate/e2e/harness"
)

// sshKeys is a directory with a host key, a user's key, and the settings of both ends.
type sshKeys struct{ dir string }

func (k sshKeys) file(name string) string { return filepath.Join(k.dir, name) }

func newSSHKeys(t testing.TB) sshKeys {
	t.Helper()
	k := sshKeys{t.TempDir()}
	for _, name := range []string{"host", "user"} {
		harness.Run(t, harness.Command{Path: harness.Tool(t, "ssh-keygen"), Args: []string{"-q", "-t", "ed25519", "-N", "", "-f", k.file(name)}}).OK()
	}
	harness.Check(t, os.WriteFile(k.file("sshd_config"), fmt.Appendf(nil, `HostKey %s
AuthorizedKeysFile %s
PidFile none
StrictModes no
PasswordAuthentication no
KbdInteractiveAuthentication no
Subsystem sftp internal-sftp
`, k.file("host"), k.file("user.pub")), 0o600))
	harness.Check(t, os.WriteFile(k.file("ssh_config"), fmt.Appendf(nil, `IdentityFile %s
IdentitiesOnly yes
UserKnownHostsFile %s
StrictHostKeyChecking accept-new
BatchMode yes
LogLevel ERROR
`, k.file("user"), k.file("known_hosts")), 0o600))
	return k
}

// sshd returns a server that stays in the foreground, and logs "Server listening" once it does.
func (k sshKeys) sshd(t testing.TB, address string) harness.Command {
	t.Helper()
	if os.Geteuid() == 0 {
		harness.Check(t, os.MkdirAll("/run/sshd", 0o755)) // as root it needs this, which its service would make
	}
	return harness.Command{Path: harness.Tool(t, "sshd"), Args: []string{"-D", "-e", "-f", k.file("sshd_config"), "-o", "ListenAddress=" + address}}
}
