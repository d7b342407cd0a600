package envoy

import (
	"os"

	"golang.org/x/sys/unix"
)

func namelessFile() (*os.File, error) {
	const name = "envoy-bootstrap.json"
	descriptor, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(descriptor), name), nil
}
