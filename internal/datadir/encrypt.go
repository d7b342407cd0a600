package datadir

import (
	"errors"
	"io/fs"
)

// EncryptKeyFile holds the last encrypt key that the agent was started with.
const EncryptKeyFile = "encrypt-key"

// EncryptKey returns configured and keeps it, or if that is empty the key that
// was kept. Consul needs its key only at the first start, so operators drop it
// afterwards, and the cluster must not then admit anyone.
func (d *Dir) EncryptKey(configured string) (string, error) {
	kept, err := d.Read(EncryptKeyFile)
	switch {
	case configured != "" && configured != string(kept):
		return configured, d.Write(EncryptKeyFile, []byte(configured))
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	}
	return string(kept), err
}
