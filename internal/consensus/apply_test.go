package consensus

import (
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"testing"
)

// BenchmarkApply is about 64 writers of 256 B values, on servers that share a process and a disk.
func BenchmarkApply(b *testing.B) {
	for _, size := range []int{1, 3} {
		b.Run(fmt.Sprint(size, "-servers"), func(b *testing.B) {
			c := newCluster(b)
			c.timeout, c.logLevel = baseTimeout, slog.LevelWarn
			c.form(size, Compaction{})
			leader, value := c.leader(), strings.Repeat("v", 256)
			b.SetParallelism(max(64/runtime.GOMAXPROCS(0), 1))
			b.ReportAllocs()
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for i := 0; pb.Next(); i++ {
					if _, err := leader.Apply(b.Context(), setKey(fmt.Sprint("key/", i%1000), value)); err != nil {
						b.Error(err)
					}
				}
			})
		})
	}
}
