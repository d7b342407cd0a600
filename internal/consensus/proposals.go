package consensus

import (
	"sync"

	"github.com/legate-mesh/legate/internal/state"
)

const (
	// maxSenders is how many entries are under way at a time: one on the leader's
	// disk and one on the followers'. Commands that come meanwhile share the next.
	maxSenders = 2
	// An entry takes no further command once it has this many bytes.
	groupBytes = 256 << 10
)

// proposal is a command on its way through the log. It holds one of the Node's slots.
type proposal struct {
	command state.Entry
	outcome state.Outcome // set before done gets nil
	done    chan error
}

// proposals is a term's queue of them. Raft's work is for each entry, and costs more than a small command does.
type proposals struct {
	mu      sync.Mutex
	waiting []*proposal
	senders int
}

// add queues p, and reports whether the caller must start a sender.
func (q *proposals) add(p *proposal) (start bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, p)
	if start = q.senders < maxSenders; start {
		q.senders++
	}
	return start
}

// next returns the commands of one entry. If there are none, the sender must end.
func (q *proposals) next() (group []*proposal) {
	q.mu.Lock()
	defer q.mu.Unlock()
	count := 0
	for size := 0; count < len(q.waiting); count++ {
		if size += len(q.waiting[count].command.Data); size > groupBytes && count > 0 {
			break
		}
	}
	if group, q.waiting = q.waiting[:count], q.waiting[count:]; len(q.waiting) == 0 {
		q.waiting = nil // or it would keep the group's commands
	}
	if count == 0 {
		q.senders--
	}
	return group
}

// send commits a term's proposals until none waits. Close waits for their slots.
func (n *Node) send(t *term) {
	for group := t.proposals.next(); len(group) > 0; group = t.proposals.next() {
		err := n.commit(t, group)
		for _, p := range group {
			p.done <- err
		}
		n.slots.Release(int64(len(group)))
	}
}

func (n *Node) commit(t *term, group []*proposal) error {
	commands := make([]state.Entry, len(group))
	for i, p := range group {
		commands[i] = p.command
	}
	entry := newCommandsEntry(commands)
	switch {
	case t.ctx.Err() != nil:
		return errNotLeader
	case !n.storage.disk.admits(len(entry.Data)):
		return errDiskFull
	}
	n.machine.handoff.put(entry.Data, commands)
	defer n.machine.handoff.take(entry.Data) // in case it never got there
	future := n.raft.ApplyLog(entry, 0)
	if err := future.Error(); err != nil {
		return err
	}
	t.followers.announce()
	outcomes := future.Response().([]state.Outcome)
	for i, p := range group {
		p.outcome = outcomes[min(i, len(outcomes)-1)] // a machine that has stopped gives one for all
	}
	return nil
}
