package metrics

// collectCluster shows the cluster as this node sees it. Only a leader knows how far the others are.
func (s *scrape) collectCluster() {
	status := s.Cluster.Status()
	leads := s.Broker != nil
	s.declare("leveret_cluster_info", "This node's name, and its cluster's id.", "member", "id").send(1, status.Self, status.Cluster)
	s.send("leveret_cluster_is_leader", "1 while this node runs the broker.", oneIf(leads))
	s.send("leveret_cluster_has_leader", "1 while this node knows of a leader.", oneIf(status.Leader != ""))
	s.send("leveret_cluster_term", "Raft's term, which each election raises.", float64(status.Term))
	s.send("leveret_cluster_elections_total", "Leaders that this process has seen take over.", float64(status.Elections))
	running := s.declare("leveret_cluster_member_running", "1 while this node reaches that one.", "member")
	votes := s.declare("leveret_cluster_member_votes", "1 once that node has caught up and counts towards a majority.", "member")
	inSync := s.declare("leveret_cluster_member_in_sync", "1 while that node has all that was committed a second ago.", "member")
	lag := s.declare("leveret_cluster_member_lag_bytes", "How much of the log that node lacks.", "member")
	for _, n := range status.Nodes {
		running.send(oneIf(n.Running), n.Name)
		votes.send(oneIf(n.Votes), n.Name)
		if leads {
			inSync.send(oneIf(n.InSync), n.Name)
			lag.send(float64(n.LagBytes), n.Name)
		}
	}
}
