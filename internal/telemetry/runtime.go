package telemetry

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// TrackRuntime reports the Go runtime under Consul's names. Nothing here stops the world.
func TrackRuntime() {
	for _, gauge := range []struct {
		name, help string
		read       func() float64
	}{
		{"num_goroutines", "Goroutines that exist.", func() float64 { return float64(runtime.NumGoroutine()) }},
		{"alloc_bytes", "Bytes of heap objects, live or not yet swept.", runtimeMetric("/memory/classes/heap/objects:bytes")},
		{"sys_bytes", "Bytes obtained from the operating system.", runtimeMetric("/memory/classes/total:bytes")},
		{"heap_objects", "Objects on the heap.", runtimeMetric("/gc/heap/objects:objects")},
		{"malloc_count", "Heap objects ever allocated.", runtimeMetric("/gc/heap/allocs:objects")},
		{"free_count", "Heap objects ever freed.", runtimeMetric("/gc/heap/frees:objects")},
		{"total_gc_runs", "Garbage collections completed.", runtimeMetric("/gc/cycles/total:gc-cycles")},
		{"total_gc_pause_ns", "Nanoseconds for which the collector has stopped the world.", totalGCPause},
	} {
		NewGauge("runtime."+gauge.name, gauge.help).Track(gauge.read)
	}
}

func runtimeMetric(name string) func() float64 {
	return func() float64 {
		sample := []metrics.Sample{{Name: name}}
		metrics.Read(sample)
		return float64(sample[0].Value.Uint64())
	}
}

func totalGCPause() float64 {
	var stats debug.GCStats
	debug.ReadGCStats(&stats)
	return float64(stats.PauseTotal)
}
