package leveret

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/internal/cluster"
	"github.com/leveretmq/leveret/internal/store"
)

// membership is what a node of a cluster has in place of a broker. While it leads it runs a second
// Server, which has the broker and is handed the connections.
type membership struct {
	network *cluster.Network
	listed  map[string]string
	started chan struct{} // closed once the Server has its node
	leader  atomic.Pointer[Server]
}

func (c *Config) isClustered() bool {
	return c.Node+c.ClusterSecretFile != "" || len(c.Cluster)+len(c.ClusterListen)+len(c.Listeners[Cluster]) > 0
}

// prepareCluster checks the settings of a node, before anything is opened.
func (s *Server) prepareCluster() (err error) {
	c, m := &s.config, &membership{started: make(chan struct{})}
	if c.Node == "" || len(c.Cluster) == 0 || c.ClusterSecretFile == "" {
		return errors.New("a node of a cluster needs all of node, cluster and cluster-secret-file")
	}
	if m.listed, err = cluster.ParseList(c.Cluster); err != nil {
		return fmt.Errorf("cluster: %w", err)
	}
	address, listed := m.listed[c.Node]
	if !listed {
		return fmt.Errorf("cluster must list this node, %q", c.Node)
	}
	if m.network, err = cluster.NewNetwork(c.ClusterSecretFile); err != nil {
		return fmt.Errorf("cluster-secret-file: %w", err)
	}
	if len(c.ClusterListen) == 0 {
		// A machine's own name often stands for a loopback address there, or for nothing yet.
		host, port, _ := net.SplitHostPort(address)
		if _, err := netip.ParseAddr(host); err != nil && host != "localhost" {
			address = ":" + port
		}
		c.ClusterListen = []string{address}
	}
	s.membership = m
	return nil
}

func (s *Server) joinCluster() (err error) {
	c, m := &s.config, s.membership
	s.node, err = cluster.Start(cluster.Options{
		Name: c.Node, Listed: m.listed, Version: Version, Dir: disk.OS(c.DataDir), Store: s.storeOptions(),
		Dial: m.network.Dial, Lead: s.lead, Relayed: s.admitRelayed,
	})
	if err != nil {
		return err
	}
	close(m.started)
	s.onStop(s.node.Close)
	s.accept(s.listeners[Cluster], func(l net.Listener) error {
		return acceptEach(l, func(conn net.Conn) { go s.node.Serve(m.network.Accept(conn)) })
	})
	return nil
}

// lead starts the broker on this node's copy of the store.
func (s *Server) lead(replica *store.Store) (stop func(), err error) {
	m := s.membership
	<-m.started
	leader := &Server{
		config: s.config, started: s.started, certificates: s.certificates, commits: s.commits, proxies: s.proxies, oauth: s.oauth, backends: s.backends,
		node: s.node, replica: replica, definitions: s.definitions,
		listeners: make(map[Protocol][]net.Listener), relayed: make(map[Protocol][]net.Listener),
	}
	for protocol, listeners := range s.listeners {
		for _, l := range listeners {
			leader.listeners[protocol] = append(leader.listeners[protocol], newHandoff(l.Addr()))
		}
	}
	// Another node may serve what this one has no listener for.
	for _, protocol := range append(Protocols(), control) {
		leader.relayed[protocol] = []net.Listener{newHandoff(&net.TCPAddr{})}
	}
	if err := leader.run(leader.brokerSteps()...); err != nil {
		return nil, err
	}
	s.definitions = nil // once for each start, and not at each election
	m.leader.Store(leader)
	return func() {
		m.leader.Store(nil)
		if err := leader.Close(); err != nil {
			s.config.Logger.Warn("the broker did not stop cleanly", "error", err)
		}
	}, nil
}

func (s *Server) admitRelayed(label string, socket net.Conn) {
	protocol, client := readLabel(label, socket)
	if s.turnsAway(protocol, socket) {
		return
	}
	if leader := s.membership.leader.Load(); leader == nil || !hand(leader.relayed[protocol], client) {
		_ = socket.Close()
	}
}
