package admin

import (
	"errors"
	"fmt"
	"log/slog"
	"math"

	"github.com/leveretmq/leveret/internal/audit"
)

// logLevels has RabbitMQ's names, and the one that the log-level setting adds.
var logLevels = map[string]slog.Level{
	"debug": slog.LevelDebug, "info": slog.LevelInfo, "notice": slog.LevelInfo + 2, "warning": slog.LevelWarn, "warn": slog.LevelWarn,
	"error": slog.LevelError, "critical": slog.LevelError + 4, "alert": slog.LevelError + 8, "emergency": slog.LevelError + 12, "none": math.MaxInt32,
}

// tuneNode changes settings of the running broker, until it is restarted.
func (s *Server) tuneNode(r *request) error {
	if err := s.requireLeader(r.names["name"]); err != nil {
		return err
	}
	var body struct {
		LogLevel      string `json:"log_level"`
		DiskFreeLimit *int64 `json:"disk_free_limit"`
	}
	if err := r.decodeStrictly(&body); err != nil {
		return err
	}
	level, setsLevel := logLevels[body.LogLevel]
	switch {
	case body.LogLevel == "" && body.DiskFreeLimit == nil:
		return errors.New("give log_level or disk_free_limit")
	case body.LogLevel != "" && !setsLevel:
		return fmt.Errorf("level %s is not supported; try debug, info, warning, error, critical or none", body.LogLevel)
	case setsLevel && s.options.LogLevel == nil:
		return errors.New("the program that embeds this broker sets its log level")
	case body.DiskFreeLimit != nil && *body.DiskFreeLimit < 0:
		return errors.New("disk_free_limit must not be negative")
	}
	trail, event := s.broker.Audit(), r.event(audit.NodeUpdated, s.node)
	if setsLevel {
		// Events go to the log at the level in force when they happened, and this one at the more talkative of the two.
		trail.Flush()
		s.options.LogLevel.Set(min(level, s.options.LogLevel.Level()))
		trail.Record(event, "log_level", body.LogLevel)
		trail.Flush()
		s.options.LogLevel.Set(level)
	}
	if body.DiskFreeLimit != nil {
		trail.Record(event, "disk_free_limit", *body.DiskFreeLimit)
		s.broker.Store().SetDiskReserve(*body.DiskFreeLimit)
	}
	return r.done(nil)
}
