package entries

import (
	"strings"

	"github.com/legate-mesh/legate/internal/intention"
	"github.com/legate-mesh/legate/internal/model"
)

// serviceName reads [[PARTITION/]NAMESPACE/]NAME. Any scope but the default is
// refused: taken as part of the name, it would make a deny that denies nothing.
// field names the text in an error.
func serviceName(field, text string) (string, error) {
	name, scoped := strings.CutPrefix(text, "default/")
	name = strings.TrimPrefix(name, "default/")
	switch {
	case name == "":
		return "", model.Invalid("required query parameter '%s' not set", field)
	case name == "*/*":
		return intention.Wildcard, nil
	case !scoped && strings.Contains(name, "/"):
		return "", model.Invalid(`%s %.200q is invalid: Legate has only the default namespace; if the slash is part of the name, put "default/" in front`, field, text)
	}
	return name, nil
}

// Pair is the two ends of an intention.
type Pair struct {
	Source, Destination string
	Peer                string // of the source; empty for this cluster
}

// ParsePair reads two names. The source may also be peer:PEER/NAME.
func ParsePair(source, destination string) (pair Pair, err error) {
	if rest, ok := strings.CutPrefix(source, "peer:"); ok && strings.Contains(rest, "/") {
		pair.Peer, source, _ = strings.Cut(rest, "/")
	}
	if pair.Source, err = serviceName("source", source); err != nil {
		return Pair{}, err
	}
	pair.Destination, err = serviceName("destination", destination)
	return pair, err
}
