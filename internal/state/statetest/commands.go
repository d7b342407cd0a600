package statetest

import (
	"github.com/legate-mesh/legate/internal/model"
	"github.com/legate-mesh/legate/internal/state"
)

// SetKey returns the command that writes a key.
func SetKey(key, value string) state.Command {
	return &state.WriteKey{Op: model.KVOp{Verb: model.VerbSet, Key: key, Value: []byte(value)}}
}

// Register returns the command that puts an instance of service on node.
func Register(node, service string, port int) state.Command {
	s := &model.Service{Service: service, Port: port}
	s.Normalize()
	return &state.Register{Node: &model.Node{Node: node, Address: "127.0.0.1"}, Services: []*model.Service{s}}
}
