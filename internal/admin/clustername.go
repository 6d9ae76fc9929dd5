package admin

import (
	"encoding/json"
	"errors"

	"github.com/leveretmq/leveret/internal/broker"
)

func (s *Server) getClusterName(r *request) error {
	return r.reply(object{"name": s.broker.ClusterName()})
}

func (s *Server) putClusterName(r *request) error {
	var body struct{ Name string }
	if err := r.decode(&body); err != nil {
		return err
	}
	if body.Name == "" {
		return errors.New("name is missing")
	}
	value, _ := json.Marshal(body.Name) // a string always encodes
	return s.administer(r, func(c *broker.Change) (bool, error) {
		_, err := c.PutParameter(nil, broker.Parameter{Name: broker.ClusterNameParameter, Value: value})
		return false, err
	})
}
