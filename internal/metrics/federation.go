package metrics

// collectLinks shows the statuses that some federation link has, as RabbitMQ does.
func (s *scrape) collectLinks() {
	counts := make(map[string]float64)
	for _, link := range s.Links() {
		counts[link.Status]++
	}
	links := s.declare("rabbitmq_federation_links", "Federation links.", "status")
	for status, count := range counts {
		links.send(count, status)
	}
}
