//go:build !unix

package envoy

import "errors"

// Exec needs a system on which one program can replace another.
func Exec(string, []byte, []string) error {
	return errors.New("Envoy cannot be started on this system: print its configuration with -bootstrap, and run it yourself")
}
