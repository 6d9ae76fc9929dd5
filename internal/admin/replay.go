package admin

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/leveretmq/leveret/internal/broker"
)

const (
	linesType        = "application/x-ndjson"
	progressInterval = 100 * time.Millisecond
)

func (s *Server) replay(r *request) error {
	var body struct {
		IDs                       []string
		RoutingKey                string `json:"routing_key"`
		Header, Text, Destination string
		Limit                     int
	}
	if err := r.decodeStrictly(&body); err != nil {
		return err
	}
	if body.Limit < 0 {
		return errors.New("limit must not be negative")
	}
	spec := broker.ReplaySpec{Filter: messageFilter(body.RoutingKey, body.Header, body.Text), Limit: body.Limit, Destination: body.Destination}
	spec.IDs = body.IDs
	lines := progressLines{request: r, wanted: strings.Contains(r.Header.Get("Accept"), linesType)}
	var progress broker.ReplayProgress
	err := s.onQueue(r, func(v *visit, queue string) (err error) {
		progress, err = v.Replay(queue, spec, lines.report)
		return err
	})
	last := describeProgress(progress)
	switch {
	case err != nil && lines.sent.IsZero():
		return err
	case err != nil:
		last["error"], last["reason"] = failureOf(err).Kind, failureOf(err).Reason
	case !lines.wanted:
		return r.reply(object{"moved": progress.Moved, "stayed": progress.Stayed})
	default:
		last["done"] = true
	}
	lines.send(last)
	return nil
}

// progressLines tells a caller who has asked for it how a replay is getting on.
type progressLines struct {
	*request
	wanted bool
	sent   time.Time
}

func describeProgress(p broker.ReplayProgress) object {
	return object{"moved": p.Moved, "stayed": p.Stayed, "scanned": p.Scanned, "total": p.Total}
}

// report stops the replay when the caller has gone.
func (l *progressLines) report(p broker.ReplayProgress) bool {
	if l.wanted && time.Since(l.sent) >= progressInterval {
		l.send(describeProgress(p))
	}
	return l.Context().Err() == nil
}

func (l *progressLines) send(line object) {
	l.response.Header().Set("Content-Type", linesType)
	l.sent = time.Now()
	// A failure to write ends the request's context.
	_ = json.NewEncoder(l.response).Encode(line)
	_ = http.NewResponseController(l.response).Flush()
}
