package stomp

import (
	"errors"
	"fmt"
	"strings"

	"github.com/leveretmq/leveret/internal/refusal"
)

// problem is what an ERROR frame says.
type problem struct {
	message, detail string
	// passing says that the connection goes on, as RabbitMQ's does after a frame that it finds incomplete.
	passing bool
	cause   error
}

func (p *problem) Error() string { return p.message + ": " + p.detail }

func (p *problem) Unwrap() error { return p.cause }

func passingf(message, format string, args ...any) error {
	return &problem{message, fmt.Sprintf(format, args...), true, nil}
}

func fatalf(message, format string, args ...any) error {
	return &problem{message, fmt.Sprintf(format, args...), false, nil}
}

func malformed(format string, args ...any) error { return fatalf("Malformed frame", format, args...) }

// tooLarge is, for the audit trail, a limit that is reached.
func tooLarge(format string, args ...any) error {
	cause := refusal.New(refusal.Precondition, format, args...).Because(refusal.AtLimit)
	return &problem{"Frame too large", cause.Reason, false, cause}
}

var refusalNames = [...]string{
	refusal.Internal:     "internal_error",
	refusal.NotFound:     "not_found",
	refusal.Forbidden:    "access_refused",
	refusal.NotAllowed:   "not_allowed",
	refusal.Locked:       "resource_locked",
	refusal.Precondition: "precondition_failed",
	refusal.Unsupported:  "not_implemented",
	refusal.Malformed:    "frame_error",
	refusal.Exhausted:    "resource_error",
	refusal.Dismissed:    "connection_forced",
}

func problemOf(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	refused := refusal.From(err)
	name := refusalNames[refused.Kind]
	return &problem{message: name, detail: strings.ToUpper(name) + " - " + refused.Reason}
}

// sendError sends an ERROR frame, with one more header if its value is not empty.
func (s *Session) sendError(err error, name, value string) {
	s.conn.SetOutput(appendError(s.conn.Output(), s.parser.version, problemOf(err), name, value))
}

func appendError(out []byte, v version, p *problem, name, value string) []byte {
	out = append(out, "ERROR\n"...)
	out = appendHeader(out, v, "message", p.message)
	out = append(out, "content-type:text/plain\nversion:"+supportedVersions+"\n"...)
	if value != "" {
		out = appendHeader(out, v, name, value)
	}
	return appendBody(out, strings.ReplaceAll(p.detail, "\x00", "\uFFFD"))
}
