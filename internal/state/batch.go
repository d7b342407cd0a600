package state

// A blindCommand is one whose caller does not look at the Outcome's View. A run
// of them changes the same copies of the tables, which saves most of the copying.
type blindCommand interface {
	Command
	blind()
}

func (*WriteKey) blind()   {}
func (*Register) blind()   {}
func (*Deregister) blind() {}
func (*Transact) blind()   {}

// batch applies entries to a view that nobody else has seen yet.
type batch struct {
	view    *View
	touched []Topic

	owner *owner  // of the tables that view shares with no other
	base  *View   // the last view that stays as it is
	since []Entry // what leads from base to view
}

func newBatch(view *View) *batch {
	b := &batch{view: view}
	b.seal()
	return b
}

// seal makes later commands copy what they change.
func (b *batch) seal() { b.owner, b.base, b.since = new(owner), b.view, b.since[:0] }

func (b *batch) run(e Entry) Outcome {
	decoded, err := e.decode()
	_, blind := decoded.command.(blindCommand)
	if !blind {
		b.seal()
	}
	tx := b.begin(e, decoded)
	if err == nil {
		err = decoded.command.apply(tx)
	}
	if err != nil {
		if tx.wrote {
			b.undo()
		}
		tx = b.begin(e, decoded)
	} else {
		b.since = append(b.since, Entry{Index: e.Index, Data: e.Data})
	}
	outcome := Outcome{Index: e.Index, Results: tx.results, Err: err}
	b.touched = tx.touched
	tx.applied = e.Index
	b.view = tx.commit()
	if write, ok := decoded.command.(*WriteKey); ok {
		outcome.KeyIndex = write.indexIn(b.view)
	}
	if !blind {
		outcome.View = b.view
		b.seal()
	}
	return outcome
}

func (b *batch) begin(e Entry, decoded *Decoded) *txn {
	return &txn{View: *b.view, index: e.Index, now: decoded.now, owner: b.owner, touched: b.touched}
}

// undo takes back what a failed command has changed in place, by applying the
// ones before it again. It seals them, so that none is applied a third time.
func (b *batch) undo() {
	again := newBatch(b.base)
	for _, e := range b.since {
		again.run(e)
	}
	b.view = again.view
	b.seal()
}
