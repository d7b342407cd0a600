//go:build bench

package bench

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/legate-mesh/legate/e2e/harness"
)

// writerVariable, set to a server's address, makes this program the writer.
const writerVariable = "BENCH_WRITE_TO"

// timeWritesDuring has a key written again and again while work runs, and returns the milliseconds that
// each write took. The writer is a process of its own: in this one it would wait behind work's goroutines.
func timeWritesDuring(t *testing.T, server *harness.Agent, work func()) (times []float64) {
	program, err := os.Executable()
	harness.Check(t, err)
	writer := harness.Start(t, harness.Command{Path: program, Env: []string{writerVariable + "=" + server.HTTPAddr()}})
	defer writer.Kill()
	nextWrite := func() (lines []string) {
		before := len(writer.Stdout())
		harness.Eventually(t, "a write", func() error {
			if len(writer.Stdout()) == before {
				return fmt.Errorf("the writer has finished none: %s", writer.Stderr())
			}
			return nil
		})
		return strings.Fields(writer.Stdout())
	}
	earlier := nextWrite() // which opens the connection
	work()
	for _, line := range nextWrite()[len(earlier):] {
		took, err := strconv.ParseFloat(line, 64)
		harness.Check(t, err)
		times = append(times, took)
	}
	return times
}

// writeForEver prints how long each write took, until one fails.
func writeForEver(address string) error {
	server := httpAddress(address)
	for ; ; time.Sleep(10 * time.Millisecond) {
		began := time.Now()
		if _, err := request(context.Background(), server, "PUT", "/v1/kv/unrelated", rootToken, began.String(), holds("true", 1)); err != nil {
			return err
		}
		fmt.Println(milliseconds(time.Since(began)))
	}
}

// httpAddress is an agent that is known only by its address.
type httpAddress string

func (a httpAddress) HTTPAddr() string { return string(a) }
