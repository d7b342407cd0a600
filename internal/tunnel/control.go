package tunnel

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"sync"
	"time"
)

const (
	pingInterval = 2 * time.Second
	// How long an end bears silence. A caller may be a suspended process, which should find its tunnel again.
	callerPatience = 16 * time.Second
	targetPatience = 2 * time.Minute
)

// run takes in frames until the tunnel ends, and then hangs up.
func (c *Conn) run(patience time.Duration) {
	var helpers sync.WaitGroup
	stop := make(chan struct{})
	helpers.Go(func() { c.sendControl(stop) })
	helpers.Go(func() { c.keepAlive(stop, patience) })
	err := c.receive()

	c.mu.Lock()
	if err != nil && c.linger == nil { // once this end has closed, a hang-up is what it waits for
		c.fail(err)
	}
	c.flow.EndReads(cmp.Or(c.Err(), io.EOF))
	_ = c.flow.EndWrites(cmp.Or(c.Err(), io.ErrClosedPipe))
	c.mu.Unlock()

	close(stop)
	_ = c.carrier.Close()
	helpers.Wait()

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.linger != nil {
		c.linger.Stop()
	}
	close(c.done)
}

// receive returns nil when the other end has closed. It never waits for the reader.
func (c *Conn) receive() error {
	in := frameReader{from: c.carrier}
	for {
		f, err := in.next()
		if err != nil {
			return err
		}
		c.silent.Store(0)
		switch f.kind() {
		case kindClose:
			return nil
		case kindReset:
			return f.reason()
		}
		if err := c.take(f); err != nil {
			return err
		}
	}
}

func (c *Conn) take(f frame) error {
	switch body := f.body(); {
	case f.kind() == kindData:
		c.meter(len(body), 0)
		f.Bytes = body
		return c.flow.Deliver(f.Chunk)
	case f.kind() == kindCredit && len(body) == 4:
		c.flow.Grant(binary.BigEndian.Uint32(body))
	case f.kind() == kindFinish:
		c.flow.EndReads(io.EOF)
	}
	return nil
}

func (c *Conn) wakeSender() {
	select {
	case c.due <- struct{}{}:
	default:
	}
}

// sendControl sends all but data, so that neither Read nor Close waits for the carrier.
func (c *Conn) sendControl(stop <-chan struct{}) {
	for {
		select {
		case <-c.due:
		case <-stop:
			return
		}
		f, last := c.nextControl()
		if f.Bytes != nil && c.out.send(f) != nil || last {
			return
		}
	}
}

func (c *Conn) nextControl() (f frame, last bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch owed := c.flow.TakeOwed(); {
	case c.linger != nil:
		return c.last, true
	case owed > 0:
		f = newFrame(kindCredit, binary.BigEndian.AppendUint32(nil, owed))
	case c.ping:
		f = newFrame(kindPing, nil)
	}
	c.ping = false
	return f, false
}

// keepAlive counts silence in ticks, so that time in which this process was stopped does not count.
func (c *Conn) keepAlive(stop <-chan struct{}, patience time.Duration) {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-stop:
			return
		}
		if time.Duration(c.silent.Add(1))*pingInterval > patience {
			c.fail(fmt.Errorf("the tunnel was lost: nothing was heard for %s", patience))
			_ = c.carrier.Close()
			return
		}
		c.mu.Lock()
		c.ping = true
		c.mu.Unlock()
		c.wakeSender()
	}
}
