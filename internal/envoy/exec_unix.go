//go:build unix

package envoy

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
)

// hotRestartOptions show that the user means to use Envoy's hot restart.
var hotRestartOptions = []string{"--restart-epoch", "--hot-restart-version", "--drain-time-s", "--parent-shutdown-time-s", "--disable-hot-restart"}

// Exec replaces this process with Envoy, and returns only if it cannot. The
// bootstrap holds secrets, so it goes in an open file that has no name.
func Exec(binary string, bootstrap []byte, args []string) error {
	file, err := namelessFile()
	if err != nil {
		return fmt.Errorf("making a file for the bootstrap: %w", err)
	}
	defer func() { _ = file.Close() }()
	if _, err := file.WriteAt(bootstrap, 0); err != nil {
		return fmt.Errorf("writing the bootstrap: %w", err)
	}
	inherited, err := syscall.Dup(int(file.Fd())) // a copy stays open across exec
	if err != nil {
		return fmt.Errorf("passing on the bootstrap: %w", err)
	}
	words := []string{binary, "--config-path", fmt.Sprint("/dev/fd/", inherited)}
	// Envoys on one machine would otherwise take each other for their own restart.
	if !slices.ContainsFunc(args, func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return slices.Contains(hotRestartOptions, name)
	}) {
		words = append(words, "--disable-hot-restart")
	}
	return fmt.Errorf("running %s: %w", binary, syscall.Exec(binary, append(words, args...), os.Environ()))
}
