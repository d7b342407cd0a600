package harness

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"
)

// Echo starts a TCP server on loopback and returns its port. See ServeEcho.
func Echo(t testing.TB, name string) int {
	t.Helper()
	port := Port(t)
	listener, err := net.Listen("tcp", Loopback(port))
	Check(t, err)
	ServeEcho(t, listener, name)
	return port
}

// ServeEcho sends each caller a line with name, and then all that the caller sends, until the test ends.
func ServeEcho(t testing.TB, listener net.Listener, name string) {
	Serve(t, listener, func(conn net.Conn) {
		_, _ = io.WriteString(conn, name+"\n")
		// The wrappers keep io.Copy from splicing, which holds a pipe for each connection.
		_, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn})
	})
}

// Serve runs handle for each connection and closes it afterwards, until the test ends.
func Serve(t testing.TB, listener net.Listener, handle func(net.Conn)) {
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				defer context.AfterFunc(t.Context(), func() { _ = conn.Close() })()
				handle(conn)
				_ = conn.Close()
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
}

// An EchoConn is a connection that has reached an echo server.
type EchoConn struct {
	net.Conn
	// Name is the server's.
	Name string
}

// DialEcho connects to an echo server, straight or through proxies. The caller closes it.
func DialEcho(address string) (*EchoConn, error) {
	conn, err := net.DialTimeout("tcp", address, Patience)
	if err != nil {
		return nil, err
	}
	return Greeted(conn)
}

// Greeted reads an echo server's name from conn, and closes conn if that fails.
func Greeted(conn net.Conn) (*EchoConn, error) {
	_ = conn.SetDeadline(time.Now().Add(Patience))
	// Nothing follows the name until the caller sends, so the reader takes no more.
	name, err := bufio.NewReaderSize(conn, 64).ReadString('\n')
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("reading the echo server's name: %w", err)
	}
	return &EchoConn{Conn: conn, Name: strings.TrimSpace(name)}, nil
}

// OpenEcho waits until DialEcho works, and closes the connection when the test ends.
func OpenEcho(t testing.TB, address string) *EchoConn {
	t.Helper()
	var conn *EchoConn
	Eventually(t, "a connection through "+address, func() (err error) {
		conn, err = DialEcho(address)
		return err
	})
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// Ping sends a little and reads it back.
func (c *EchoConn) Ping() error {
	const ping = "ping"
	_ = c.SetDeadline(time.Now().Add(Patience))
	if _, err := io.WriteString(c, ping); err != nil {
		return err
	}
	reply := make([]byte, len(ping))
	if _, err := io.ReadFull(c, reply); err != nil {
		return err
	}
	if string(reply) != ping {
		return fmt.Errorf("sent %q and got back %q", ping, reply)
	}
	return nil
}

// CallEcho makes one whole call on a new connection, and returns the name of the server that answered.
func CallEcho(address string) (string, error) {
	conn, err := DialEcho(address)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()
	return conn.Name, conn.Ping()
}
