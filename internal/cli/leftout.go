package cli

import "strings"

const noPeering = "there is no cluster peering"

// leftOut has the commands of Consul's that habit may bring here, each with what to do.
var leftOut = map[string]string{
	"-autocomplete-install":      "run `legate completion -help`",
	"debug":                      "run `legate info`, or set enable_debug and fetch /debug/pprof/",
	"exec":                       "fire an event with `legate event`, and give the nodes a watch for it",
	"keyring":                    "each node has a key of its own, which `legate force-leave -prune` revokes",
	"rtt":                        "there are no network coordinates",
	"peering":                    noPeering,
	"services export":            noPeering,
	"services exported-services": noPeering,
	"snapshot agent":             "set snapshot.interval on a server, and it saves snapshots by itself",
}

func leftOutReason(group Command, word string) string {
	return leftOut[strings.TrimSpace(group.Name+" "+word)]
}
