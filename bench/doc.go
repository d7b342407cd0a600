// Package bench runs the same workloads on Legate and on Consul, checks their
// answers, and prints the ratios. Its files have the build tag bench: run it
// with scripts/bench.
package bench
