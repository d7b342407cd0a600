package listen

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"strconv"
	"time"

	"github.com/legate-mesh/legate/internal/config"
)

func openSocket(ctx context.Context, path string, settings config.UnixSockets) (net.Listener, error) {
	if err := removeStale(ctx, path); err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	if err := setAccess(path, settings); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// removeStale removes a socket that a killed agent left, and nothing else.
func removeStale(ctx context.Context, path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return nil //nolint:nilerr // it is not there, or Listen will say what is wrong
	}
	if info.Mode().Type() != fs.ModeSocket {
		return errors.New("a file that is not a socket is in the way")
	}
	if conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "unix", path); err == nil {
		_ = conn.Close() // it was only a probe
		return errors.New("address already in use by another agent or program")
	}
	return os.Remove(path)
}

func setAccess(path string, settings config.UnixSockets) error {
	if settings.User != "" || settings.Group != "" {
		uid, err := numericID(settings.User, userID)
		if err != nil {
			return fmt.Errorf("unix_sockets.user: %w", err)
		}
		gid, err := numericID(settings.Group, groupID)
		if err != nil {
			return fmt.Errorf("unix_sockets.group: %w", err)
		}
		if err := os.Chown(path, uid, gid); err != nil {
			return err
		}
	}
	if settings.Mode == "" {
		return nil
	}
	mode, err := strconv.ParseUint(settings.Mode, 8, 32)
	if err != nil {
		return fmt.Errorf("unix_sockets.mode: %w", err)
	}
	return os.Chmod(path, fs.FileMode(mode))
}

// numericID reads a number or looks a name up. For none it returns -1, which Chown leaves alone.
func numericID(name string, lookup func(string) (string, error)) (int, error) {
	if name == "" {
		return -1, nil
	}
	if id, err := strconv.Atoi(name); err == nil {
		return id, nil
	}
	id, err := lookup(name)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(id)
}

func userID(name string) (string, error) {
	found, err := user.Lookup(name)
	if err != nil {
		return "", err
	}
	return found.Uid, nil
}

func groupID(name string) (string, error) {
	found, err := user.LookupGroup(name)
	if err != nil {
		return "", err
	}
	return found.Gid, nil
}
