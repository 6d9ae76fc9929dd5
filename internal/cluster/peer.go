package cluster

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/leveretmq/leveret/internal/store"
)

const (
	queuedMessages = 4 * maxInflight
	// A write may take writeTicks, and a tick more for each bytesPerTick.
	writeTicks   = 100
	bytesPerTick = 64 << 10
	// maxRedialTicks is short, so that a node that comes back hears the leader before it would stand.
	maxRedialTicks = electionTicks / 3
)

// peer is the way to another node.
type peer struct {
	name, address     string
	stop              context.CancelFunc
	messages, entries chan outgoing

	// Guarded by Node.mu.
	greeting        *hello // while it is connected for messages
	problem         error  // why it is not
	snapshotProblem string // why the last could not be sent
	heardAt         time.Time
	heardID         uint64
	flags           byte
}

type outgoing struct {
	message *raftpb.Message
	replica *replica
	ends    []store.Position // of the entry before the message's, and of each of those
}

func (n *Node) addressOf(m member) string { return cmp.Or(n.options.Listed[m.Name], m.Address) }

// keepPeers has a peer for each member, or listed node until there are members, and for whoever calls.
func (n *Node) keepPeers() {
	wanted := make(map[string]string)
	for h := range n.visitors {
		wanted[h.Name] = n.addressOf(member{Name: h.Name, Address: h.Address})
	}
	if !n.state.Members.has(n.state.ID) {
		maps.Copy(wanted, n.options.Listed)
	}
	for _, m := range n.state.Members {
		wanted[m.Name] = n.addressOf(m)
	}
	for h := range n.visitors {
		if h.MembersIndex > n.state.MembersIndex { // it may have moved since
			wanted[h.Name] = n.addressOf(member{Name: h.Name, Address: h.Address})
		}
	}
	delete(wanted, n.options.Name)
	for name, p := range n.peers {
		if wanted[name] != p.address {
			p.stop()
			delete(n.peers, name)
		}
	}
	for name, address := range wanted {
		if n.peers[name] == nil && n.closed.Err() == nil {
			p := &peer{name: name, address: address, messages: make(chan outgoing, queuedMessages), entries: make(chan outgoing, queuedMessages)}
			var ctx context.Context
			ctx, p.stop = context.WithCancel(n.closed)
			n.peers[name] = p
			n.workers.Go(func() { n.keepLink(ctx, p, forMessages, p.messages) })
			n.workers.Go(func() { n.keepLink(ctx, p, forEntries, p.entries) })
		}
	}
}

// redial has the next tick connect to a node afresh.
func (n *Node) redial(name string) {
	n.peers[name].stop()
	delete(n.peers, name)
}

func (n *Node) greeting(name string) *hello {
	if p := n.peers[name]; p != nil {
		return p.greeting
	}
	return nil
}

// nameOf also knows a leader that joined after this node last heard of the members.
func (n *Node) nameOf(id uint64) string {
	for _, m := range n.state.Members {
		if m.ID == id && id != raft.None {
			return m.Name
		}
	}
	for h := range n.visitors {
		if h.ID == id {
			return h.Name
		}
	}
	return ""
}

// hears reports whether a member has sent a message lately, which to a leader it does at every tick.
func (n *Node) hears(m member) bool {
	p := n.peers[m.Name]
	return m.ID == n.state.ID || p != nil && p.heardID == m.ID && time.Since(p.heardAt) < n.ticks(electionTicks)
}

func (n *Node) hearsMajority(all members) bool {
	surplus := 0
	for _, m := range all {
		if m.Votes && n.hears(m) {
			surplus++
		} else if m.Votes {
			surplus--
		}
	}
	return surplus > 0
}

// says reports whether a member's last message had a flag.
func (n *Node) says(m member, flag byte) bool {
	if m.Name == n.options.Name {
		return byte(n.flags.Load())&flag != 0
	}
	p := n.peers[m.Name]
	return p != nil && p.heardID == m.ID && p.flags&flag != 0
}

// send never waits. Raft makes up for a message that is dropped.
func (r *replica) send(m *raftpb.Message) {
	n := r.node
	p := n.peers[n.nameOf(m.GetTo())]
	if m.GetType() == raftpb.MsgSnap {
		r.sendSnapshot(p, m)
		return
	}
	if p == nil || n.holdsBack(m) {
		return
	}
	out, queue := outgoing{message: m, replica: r}, p.messages
	if m.GetType() == raftpb.MsgApp {
		if queue = p.entries; m.GetIndex() < r.journal.first {
			return
		}
		for i := range len(m.GetEntries()) + 1 {
			out.ends = append(out.ends, r.journal.at(m.GetIndex()+uint64(i)).end)
		}
	}
	select {
	case queue <- out:
	default:
		r.raft.ReportUnreachable(m.GetTo())
	}
}

func (n *Node) keepLink(ctx context.Context, p *peer, purpose string, queue chan outgoing) {
	for failures := 0; ; failures++ {
		l, err := n.connect(ctx, p.name, p.address, hello{Purpose: purpose})
		if err == nil {
			n.noteLink(p, purpose, l.theirs, nil)
			failures, err = 0, n.sendQueued(ctx, l, queue)
		}
		if ctx.Err() != nil {
			return
		}
		if failures < 3 && !isLasting(err) {
			err = errHungUp // it may only be restarting
		}
		n.noteLink(p, purpose, nil, err)
		for len(queue) > 0 {
			<-queue
		}
		if !n.sleep(ctx, min(failures, maxRedialTicks)) {
			return
		}
	}
}

var errHungUp = errors.New("the connection was closed")

func (n *Node) noteLink(p *peer, purpose string, theirs *hello, problem error) {
	if purpose != forMessages {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	switch told := p.problem != nil && !errors.Is(p.problem, errHungUp); {
	case problem == nil && told:
		n.logger.Info("reached another node", "node", p.name)
	case problem == nil || errors.Is(problem, errHungUp):
	case !told || isLasting(problem) && problem.Error() != p.problem.Error():
		n.logger.Warn("cannot work with another node", "node", p.name, "address", p.address, "reason", problem)
	}
	p.greeting, p.problem = theirs, problem
}

func (n *Node) sendQueued(ctx context.Context, l *link, queue chan outgoing) error {
	defer l.close()
	defer context.AfterFunc(ctx, func() { _ = l.Close() })()
	dropWhenSilent(l.Conn)
	hungUp := make(chan struct{})
	go func() {
		defer close(hungUp)
		_, _ = io.Copy(io.Discard, l.Conn) // nothing comes this way
	}()
	for {
		select {
		case <-hungUp:
			return errHungUp
		case out := <-queue:
			frame, ok := n.encode(l, out)
			if !ok {
				continue
			}
			_ = l.SetWriteDeadline(time.Now().Add(n.ticks(writeTicks + len(frame)/bytesPerTick)))
			if l.end(frame) != nil {
				return errHungUp
			}
		}
	}
}

// encode copies a message's entries from the log, so those that wait for a slow node take no memory.
func (n *Node) encode(l *link, out outgoing) (frame []byte, ok bool) {
	frame, err := l.beginMessage(byte(n.flags.Load()), out.message)
	if err != nil || out.message.GetTo() != l.theirs.ID {
		return nil, false
	}
	if len(out.message.GetEntries()) == 0 {
		return frame, true
	}
	r := out.replica
	frame, damaged, err := r.appendEntries(frame, out.ends)
	if err != nil {
		n.logger.Error("a node will get a snapshot, because the log cannot be sent", "node", l.theirs.Name, "error", err)
		n.mu.Lock()
		defer n.mu.Unlock()
		r.journal.forget(min(r.applied, r.journal.reaching(damaged)))
	}
	return frame, frame != nil
}

// appendEntries gives no frame if the entries have been retired. With an error it gives the end of the damaged one.
func (r *replica) appendEntries(frame []byte, ends []store.Position) (_ []byte, damaged store.Position, err error) {
	r.reading.RLock()
	defer r.reading.RUnlock()
	if ends[0].Segment() < r.oldestSegment {
		return nil, 0, nil
	}
	for i, end := range ends[1:] {
		if frame, err = appendPart(frame, func(dst []byte) ([]byte, error) { return r.store.Log().AppendStretch(dst, ends[i], end) }); err != nil {
			return nil, end, err
		}
	}
	return frame, 0, nil
}

func (n *Node) receiveMessages(l *link) {
	n.mu.Lock()
	n.visitors[l.theirs] = true
	n.learn(l.theirs)
	n.keepPeers()
	n.mu.Unlock()
	for {
		m, flags, err := l.readMessage()
		n.mu.Lock()
		if err != nil || l.ended.Err() != nil {
			delete(n.visitors, l.theirs)
			n.mu.Unlock()
			return
		}
		if p := n.peers[l.theirs.Name]; p != nil {
			p.heardAt, p.heardID, p.flags = time.Now(), l.theirs.ID, flags
		}
		if r := n.replica; r != nil && m.GetType() != raftpb.MsgSnap {
			r.step(m)
		}
		n.mu.Unlock()
	}
}
