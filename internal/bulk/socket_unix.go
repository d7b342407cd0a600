//go:build unix

package bulk

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
)

// socketSource returns a source that borrows only once r is readable, or nil if r is not a bare socket.
func socketSource(r io.Reader) source {
	var raw syscall.RawConn
	switch socket := r.(type) { // not syscall.Conn, which a type with its own Read may have by embedding
	case *net.TCPConn:
		raw, _ = socket.SyscallConn()
	case *net.UnixConn:
		raw, _ = socket.SyscallConn()
	}
	if raw == nil {
		return nil
	}
	var loan []byte
	var failure error
	attempt := func(fd uintptr) (done bool) {
		buffer, n := Borrow(), 0
		for failure = syscall.EINTR; errors.Is(failure, syscall.EINTR); {
			n, failure = syscall.Read(int(fd), buffer[:Size]) //nolint:gosec // a descriptor is small
		}
		loan = filled(buffer, n)
		return !errors.Is(failure, syscall.EAGAIN)
	}
	return func() ([]byte, error) {
		err := raw.Read(attempt)
		got := loan
		switch loan = nil; {
		case err != nil:
			return nil, err
		case failure != nil:
			return nil, os.NewSyscallError("read", failure)
		case got == nil:
			return nil, io.EOF
		}
		return got, nil
	}
}
