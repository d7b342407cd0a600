//go:build unix && !linux

package envoy

import "os"

func namelessFile() (*os.File, error) {
	file, err := os.CreateTemp("", "envoy-bootstrap")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}
