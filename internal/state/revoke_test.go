package state

import "testing"

func TestMayRevokeReadsTheNameOfEveryCommand(t *testing.T) {
	for name := range revoking {
		if schema.commands[name] == nil {
			t.Errorf("there is no command %s", name)
		}
	}
	for name := range schema.commands {
		encoded := must(encoding.Marshal(envelope{Name: name}))
		if got := MayRevoke(encoded); got != revoking[name] {
			t.Errorf("MayRevoke(%s) = %v", name, got)
		}
		for cut := range 2 + len(name) {
			if MayRevoke(encoded[:cut]) {
				t.Errorf("the first %d bytes of %s pass for a revocation", cut, name)
			}
		}
	}
}
