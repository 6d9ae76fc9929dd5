package admin

import (
	"cmp"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/definitions"
)

const (
	defaultBrowseLimit = 50
	maxBrowseLimit     = 10_000
	// browsePatience is how long one request searches before it returns a cursor to go on from.
	browsePatience = 500 * time.Millisecond
)

// messageFilter reads a filter whose empty parts match everything. The header is NAME or NAME=VALUE.
func messageFilter(routingKey, header, text string) broker.Filter {
	name, value, hasValue := strings.Cut(header, "=")
	filter := broker.Filter{Header: name, Text: text}
	if routingKey != "" {
		filter.RoutingKey = &routingKey
	}
	if hasValue {
		filter.HeaderValue = &value
	}
	return filter
}

func (s *Server) browse(r *request) error {
	limit, badLimit := r.number("limit", defaultBrowseLimit, 1, maxBrowseLimit)
	truncate, badTruncate := r.number("truncate", math.MaxInt32, 0, math.MaxInt32)
	format := payloadFormat{cmp.Or(r.query.Get("encoding"), "auto"), definitions.Number(truncate)}
	if err := cmp.Or(badLimit, badTruncate, format.check()); err != nil {
		return err
	}
	filter := messageFilter(r.query.Get("routing_key"), r.query.Get("header"), r.query.Get("text"))
	items, cursor, total, start := []object{}, r.query.Get("cursor"), 0, time.Now()
	err := s.onQueue(r, func(v *visit, queue string) error {
		for {
			found, next, err := v.Browse(queue, filter, cursor, limit-len(items))
			for _, m := range found {
				item, size := format.describe(&m.Message, m.Redelivered)
				item["id"], item["state"] = m.ID, m.State
				items, total = append(items, item), total+size
			}
			if cursor = next; err != nil || next == "" || len(items) == limit || total >= maxGetBytes/2 || time.Since(start) > browsePatience {
				return err
			}
		}
	})
	if err != nil {
		return err
	}
	page := object{"items": items, "cursor": nil}
	if cursor != "" {
		page["cursor"] = cursor
	}
	if q, err := r.queue(); err == nil {
		ready := q.Info().Ready
		for _, item := range items {
			item["message_count"] = ready
		}
	}
	return r.reply(page)
}

func (s *Server) deleteMessages(r *request) error {
	var body struct{ IDs []string }
	if err := r.decodeStrictly(&body); err != nil {
		return err
	}
	if body.IDs == nil {
		return errors.New("ids is missing")
	}
	var deleted int
	err := s.onQueue(r, func(v *visit, queue string) (err error) {
		deleted, err = v.DeleteMessages(queue, body.IDs)
		return err
	})
	if err != nil {
		return err
	}
	return r.reply(object{"deleted": deleted})
}
