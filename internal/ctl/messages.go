package ctl

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
)

const (
	maxPageMessages = 500
	// shownBodyRunes is how much of a body a table shows.
	shownBodyRunes = 120
)

type messageCommands struct {
	BrowseQueue    browseQueue    `cmd:"" name:"browse_queue" help:"Show a queue's messages without consuming them."`
	ReplayQueue    replayQueue    `cmd:"" name:"replay_queue" help:"Move dead letters back to the queues they died in."`
	DeleteMessages deleteMessages `cmd:"" name:"delete_messages" help:"Delete chosen messages from a queue."`
}

type messageFilter struct {
	RoutingKey string `json:"routing_key,omitempty" help:"Only messages with this routing key."`
	Header     string `json:"header,omitempty" help:"Only messages with this header." placeholder:"NAME=VALUE"`
	Text       string `json:"text,omitempty" help:"Only messages whose body contains this text."`
}

type browseQueue struct {
	onQueue
	messageFilter
	columnChoice
	Limit uint `help:"How many messages to show." default:"20"`
}

var messageTable = table{
	defaults: "id state exchange routing_key payload",
	others:   "redelivered payload_bytes payload_encoding properties headers=properties.headers",
}

func (c *browseQueue) Run(s *session) error {
	s.inform("Browsing %s ...", c)
	rows, err := s.newSheet(messageTable, c.Columns)
	if err != nil {
		return err
	}
	messages, err := c.fetch(s)
	if err != nil {
		return c.named(err)
	}
	chosen := len(c.Columns) > 0
	if !chosen && s.wantsJSON() {
		s.printJSON(messages)
		return nil
	}
	for _, message := range messages {
		body, _ := message["payload"].(string)
		if start := fmt.Sprintf("%.*s", shownBodyRunes, body); !chosen && start != body {
			message["payload"] = start + "..."
		}
		rows.add(message)
	}
	s.printSheet(rows)
	return nil
}

// fetch follows the cursor, because a filtered page may be short or empty before the queue ends.
func (c *browseQueue) fetch(s *session) ([]object, error) {
	query := url.Values{}
	for name, value := range map[string]string{"routing_key": c.RoutingKey, "header": c.Header, "text": c.Text} {
		if value != "" {
			query.Set(name, value)
		}
	}
	messages := []object{}
	for uint(len(messages)) < c.Limit {
		query.Set("limit", strconv.Itoa(int(min(c.Limit-uint(len(messages)), maxPageMessages))))
		var page struct {
			Items  []object
			Cursor string
		}
		if err := s.api.Get(s.ctx, c.path()+"/messages?"+query.Encode(), &page); err != nil {
			return nil, err
		}
		messages = append(messages, page.Items...)
		if page.Cursor == "" {
			break
		}
		query.Set("cursor", page.Cursor)
	}
	return messages, nil
}

type replayRequest struct {
	messageFilter
	IDs         []string `json:"ids,omitempty" arg:"" optional:"" name:"id" help:"Only these messages, as browse_queue names them."`
	Limit       *uint    `json:"limit,omitempty" help:"Move at most this many."`
	Destination string   `json:"destination,omitempty" help:"Move them to this queue instead." placeholder:"QUEUE"`
}

type replayQueue struct {
	onQueue
	replayRequest
}

func (c *replayQueue) Run(s *session) error {
	if c.Limit != nil && *c.Limit == 0 {
		return failf(exitUsage, "--limit must be at least 1")
	}
	s.inform("Replaying %s ...", c)
	header := http.Header{"Accept": {"application/x-ndjson"}}
	answer, err := s.api.Patient().Open(s.ctx, http.MethodPost, c.path()+"/replay", header, c.replayRequest)
	if err != nil {
		return fmt.Errorf("replaying %s: %w", c, err)
	}
	defer answer.Close()
	var step struct {
		Moved, Stayed, Scanned, Total int64
		Done                          bool
		Error, Reason                 string
	}
	bar := s.progress(1)
	for lines := json.NewDecoder(answer); err == nil && !step.Done && step.Error == ""; {
		err = lines.Decode(&step)
		advance(bar, step.Scanned, step.Total)
	}
	_ = bar.Clear()
	switch {
	case err != nil:
		return failf(exitUnavailable, "the answer broke off after %d messages had moved: %v", step.Moved, err)
	case step.Error != "":
		return failf(exitSoftware, "the replay stopped after %d messages had moved: %s", step.Moved, step.Reason)
	}
	text := fmt.Sprintf("Moved %d messages; %d had nowhere to go and stayed", step.Moved, step.Stayed)
	return s.printResult(text, object{"moved": step.Moved, "stayed": step.Stayed})
}

type deleteMessages struct {
	onQueue
	IDs []string `arg:"" name:"id" help:"As browse_queue names them."`
}

func (c *deleteMessages) Run(s *session) error {
	s.inform("Deleting messages from %s ...", c)
	var answer struct{ Deleted int64 }
	if err := s.api.Do(s.ctx, http.MethodDelete, c.path()+"/messages", object{"ids": c.IDs}, &answer); err != nil {
		return c.named(err)
	}
	return s.printResult(fmt.Sprintf("Deleted %d messages", answer.Deleted), object{"deleted": answer.Deleted})
}
