package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"
)

// protocolVersion changes when nodes of two releases can no longer work together.
const protocolVersion = 1

// helloTicks is how long a connection may take to be made.
const helloTicks = 60

// What a connection is for. Entries have one of their own, so that a large one holds up no heartbeat.
const (
	forMessages = "messages"
	forEntries  = "entries"
	forSnapshot = "snapshot"
	forClient   = "client"
)

// hello is the first frame in each direction.
type hello struct {
	Protocol int    `json:"protocol"`
	Version  string `json:"version"`
	Purpose  string `json:"purpose"`

	Name    string   `json:"name"`
	Address string   `json:"address"`
	ID      uint64   `json:"id"`
	Listed  []string `json:"listed"`

	Cluster      string  `json:"cluster"`
	HoldsBroker  bool    `json:"holds_broker"`
	Members      members `json:"members"`
	MembersIndex uint64  `json:"members_index"`

	Leader  string `json:"leader"`
	Former  string `json:"former"`
	Resumed bool   `json:"resumed"`
	Failure string `json:"failure"`

	Bytes   int64   `json:"bytes,omitempty"` // of a snapshot
	To      string  `json:"to,omitempty"`
	Client  *client `json:"client,omitempty"`
	Refusal string  `json:"refusal,omitempty"`
}

func (n *Node) hello(purpose string) *hello {
	s := &n.state
	var failure string
	if n.failure != nil {
		failure = n.failure.Error()
	}
	return &hello{
		Protocol: protocolVersion, Version: n.options.Version, Purpose: purpose,
		Name: s.Name, Address: n.options.Listed[s.Name], ID: s.ID, Listed: slices.Sorted(maps.Keys(n.options.Listed)),
		Cluster: s.Cluster, HoldsBroker: n.holdsBroker, Members: s.Members, MembersIndex: s.MembersIndex,
		Leader: n.view.Load().leader, Former: s.Former, Resumed: s.Resumed, Failure: failure,
	}
}

// conflict returns why two nodes cannot work together, if they cannot. It reads the same to both.
func conflict(caller, called *hello) error {
	switch {
	case caller.Protocol != called.Protocol:
		return fmt.Errorf("node %s runs release %s, which cannot work with %s on node %s", caller.Name, caller.Version, called.Version, called.Name)
	case caller.To != called.Name:
		return fmt.Errorf("node %s looks for %s at the address of node %s", caller.Name, caller.To, called.Name)
	case caller.Cluster != called.Cluster && caller.Cluster != "" && called.Cluster != "":
		return fmt.Errorf("node %s belongs to cluster %s, and node %s to cluster %s; a node joins with an empty directory",
			caller.Name, caller.Cluster, called.Name, called.Cluster)
	case caller.HoldsBroker && called.Cluster != "":
		return errOtherHistory(caller.Name)
	case called.HoldsBroker && caller.Cluster != "":
		return errOtherHistory(called.Name)
	}
	return nil
}

func errOtherHistory(name string) error {
	return fmt.Errorf("the directory of node %s holds a single broker's data, which is not the cluster's; a node joins with an empty directory", name)
}

// learn takes note of a hello that has been accepted.
func (n *Node) learn(theirs *hello) {
	s := &n.state
	if _, named := theirs.Members.named(s.Name); named && !s.hasLog() {
		n.claimedBy = theirs.Name
	}
	if r := n.replica; r != nil && theirs.MembersIndex > s.MembersIndex && s.Members.has(s.ID) && !theirs.Members.has(s.ID) {
		r.renewID("it has been removed")
	}
}

// link is a connection on which two nodes have said hello.
type link struct {
	frames
	theirs *hello
	// ended is done when this node's hello no longer holds. The connection is then closed.
	ended context.Context
	keep  func() bool
}

func (l *link) close() {
	l.keep()
	_ = l.Close()
}

// connect calls another node, with the purpose and the particulars in request. ctx bounds only the call.
func (n *Node) connect(ctx context.Context, name, address string, request hello) (*link, error) {
	n.mu.Lock()
	mine, identity := n.hello(request.Purpose), n.identity
	n.mu.Unlock()
	if request.Purpose == forClient {
		identity = n.closed // it ends with the leader instead, so the answer to this node's own removal gets through
	}
	mine.To, mine.Client, mine.Bytes = name, request.Client, request.Bytes

	calling, cancel := context.WithTimeout(ctx, n.ticks(helloTicks))
	defer cancel()
	conn, err := n.options.Dial(calling, address)
	if err != nil {
		return nil, err
	}
	l := newLink(identity, conn)
	answered := context.AfterFunc(calling, func() { _ = conn.Close() })
	if err = l.writeJSON(mine); err == nil {
		err = l.readJSON(l.theirs)
	}
	switch {
	case !answered():
		err = errNoAnswer
	case err == nil && l.theirs.Refusal != "":
		err = refusedError(l.theirs.Refusal)
	}
	n.mu.Lock()
	if n.checkRival(l.theirs); err == nil {
		n.learn(l.theirs)
	}
	n.mu.Unlock()
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

var errNoAnswer = errors.New("it does not answer; is that its cluster port?")

// refusedError is another node's reason, in its words.
type refusedError string

func (e refusedError) Error() string { return string(e) }

func newLink(identity context.Context, conn net.Conn) *link {
	return &link{frames: newFrames(conn), theirs: new(hello), ended: identity, keep: context.AfterFunc(identity, func() { _ = conn.Close() })}
}

// Serve answers a connection on which another node has proved the secret, and closes it when that is over.
func (n *Node) Serve(conn net.Conn) {
	n.mu.Lock()
	mine, l := n.hello(""), newLink(n.identity, conn)
	closed := n.closed.Err() != nil
	if !closed {
		n.workers.Add(1)
		defer n.workers.Done()
	}
	n.mu.Unlock()
	defer l.close()

	_ = conn.SetDeadline(time.Now().Add(n.ticks(helloTicks)))
	if closed || l.readJSON(l.theirs) != nil {
		return
	}
	answer := func(refusal error) bool {
		if refusal != nil {
			mine.Refusal = refusal.Error()
		}
		return l.writeJSON(mine) == nil && refusal == nil && conn.SetDeadline(time.Time{}) == nil
	}
	if err := conflict(l.theirs, mine); err != nil {
		answer(err)
		n.mu.Lock()
		defer n.mu.Unlock()
		n.checkRival(l.theirs)
		return
	}
	switch l.theirs.Purpose {
	case forMessages, forEntries:
		if answer(nil) {
			n.receiveMessages(l)
		}
	case forSnapshot:
		n.receiveSnapshot(l, answer)
	case forClient:
		n.receiveClient(l, answer)
	default:
		answer(fmt.Errorf("node %s does not know of connections for %q", mine.Name, l.theirs.Purpose))
	}
}
