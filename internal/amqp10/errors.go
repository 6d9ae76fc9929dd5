package amqp10

import (
	"errors"
	"fmt"
	"strings"

	"github.com/leveretmq/leveret/internal/refusal"
	wire "github.com/leveretmq/leveret/proto/amqp10"
)

// The specification's error conditions.
const (
	internalError         = "amqp:internal-error"
	notFound              = "amqp:not-found"
	unauthorizedAccess    = "amqp:unauthorized-access"
	decodeError           = "amqp:decode-error"
	resourceLimitExceeded = "amqp:resource-limit-exceeded"
	notAllowed            = "amqp:not-allowed"
	invalidField          = "amqp:invalid-field"
	notImplemented        = "amqp:not-implemented"
	resourceLocked        = "amqp:resource-locked"
	preconditionFailed    = "amqp:precondition-failed"
	resourceDeleted       = "amqp:resource-deleted"
	illegalState          = "amqp:illegal-state"
	frameSizeTooSmall     = "amqp:frame-size-too-small"
	connectionForced      = "amqp:connection:forced"
	framingError          = "amqp:connection:framing-error"
	handleInUse           = "amqp:session:handle-in-use"
	unattachedHandle      = "amqp:session:unattached-handle"
	windowViolation       = "amqp:session:window-violation"
	transferLimitExceeded = "amqp:link:transfer-limit-exceeded"
	messageSizeExceeded   = "amqp:link:message-size-exceeded"
)

var conditions = [...]string{
	refusal.Internal:     internalError,
	refusal.NotFound:     notFound,
	refusal.Forbidden:    unauthorizedAccess,
	refusal.NotAllowed:   notAllowed,
	refusal.Locked:       resourceLocked,
	refusal.Precondition: preconditionFailed,
	refusal.Unsupported:  notImplemented,
	refusal.Malformed:    decodeError,
	refusal.Exhausted:    resourceLimitExceeded,
	refusal.Dismissed:    connectionForced,
}

// maxDescriptionBytes lets any error fit in the smallest frame.
const maxDescriptionBytes = 400

func conditionf(name, format string, args ...any) *wire.Condition {
	text := fmt.Sprintf(format, args...)
	return &wire.Condition{Name: name, Description: strings.ToValidUTF8(text[:min(len(text), maxDescriptionBytes)], "")}
}

// conditionOf returns how AMQP 1.0 reports an error, and nil for none.
func conditionOf(err error) *wire.Condition {
	if condition, ok := errors.AsType[*wire.Condition](err); ok || err == nil {
		return condition
	}
	switch refused := refusal.From(err); {
	case errors.Is(err, wire.ErrFraming):
		return conditionf(framingError, "%v", err)
	case errors.Is(err, wire.ErrMalformed):
		return conditionf(decodeError, "%v", err)
	case refused.Cause == refusal.AtLimit:
		return conditionf(resourceLimitExceeded, "%v", refused)
	case refused.Cause == refusal.NoVHost:
		return conditionf(unauthorizedAccess, "%v", refused)
	case refused.Kind == refusal.Dismissed:
		return conditionf(connectionForced, "Connection forced: %v", refused)
	default:
		return conditionf(conditions[refused.Kind], "%v", refused)
	}
}
