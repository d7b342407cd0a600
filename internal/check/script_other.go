//go:build !unix

package check

import "os/exec"

// cancelWithChildren leaves cmd as it is: without process groups, a timeout
// ends only the program itself.
func cancelWithChildren(*exec.Cmd) {}
