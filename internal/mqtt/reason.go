package mqtt

import (
	"errors"
	"fmt"

	"github.com/leveretmq/leveret/internal/refusal"
)

// reason is one of MQTT 5's reason codes.
type reason byte

const (
	success            reason = 0x00
	noSuchSubscription reason = 0x11
	unspecified        reason = 0x80 // and any above it is a failure too
	malformedPacket    reason = 0x81
	protocolError      reason = 0x82
	notSupported       reason = 0x83
	badVersion         reason = 0x84
	badClientID        reason = 0x85
	badLogin           reason = 0x86
	notAuthorized      reason = 0x87
	unavailable        reason = 0x88
	badAuthMethod      reason = 0x8C
	keepAliveTimeout   reason = 0x8D
	takenOver          reason = 0x8E
	badFilter          reason = 0x8F
	badTopic           reason = 0x90
	noSuchPacketID     reason = 0x92
	tooManyInFlight    reason = 0x93
	badTopicAlias      reason = 0x94
	packetTooLarge     reason = 0x95
	quotaExceeded      reason = 0x97
	dismissed          reason = 0x98
)

var reasonsByKind = map[refusal.Kind]reason{
	refusal.Internal: unspecified, refusal.NotFound: unspecified, refusal.Locked: unspecified,
	refusal.Forbidden: notAuthorized, refusal.NotAllowed: notAuthorized,
	refusal.Precondition: notSupported, refusal.Unsupported: notSupported,
	refusal.Malformed: malformedPacket, refusal.Exhausted: quotaExceeded, refusal.Dismissed: dismissed,
}

// returnCodes are what MQTT 3 has instead in a CONNACK.
var returnCodes = map[reason]byte{success: 0, badVersion: 1, badClientID: 2, badLogin: 4, notAuthorized: 5}

func (r reason) returnCode() byte {
	const serverUnavailable = 3
	if code, has := returnCodes[r]; has {
		return code
	}
	return serverUnavailable
}

// failure is an error that the protocol has a code for.
type failure struct {
	reason reason
	text   string
	cause  error
}

func (f *failure) Error() string { return f.text }

func (f *failure) Unwrap() error { return f.cause }

// overLimit is a failure that the audit trail takes for a limit that is reached.
func overLimit(r reason, format string, args ...any) error {
	cause := refusal.New(refusal.Precondition, format, args...).Because(refusal.AtLimit)
	return &failure{r, cause.Reason, cause}
}

func failf(r reason, format string, args ...any) error {
	return &failure{r, fmt.Sprintf(format, args...), nil}
}

func malformed(format string, args ...any) error { return failf(malformedPacket, format, args...) }
func violation(format string, args ...any) error { return failf(protocolError, format, args...) }

func reasonOf(err error) reason {
	if f, ok := errors.AsType[*failure](err); ok {
		return f.reason
	}
	switch refused := refusal.From(err); {
	case refused == errTakenOver:
		return takenOver
	case refused.Cause == refusal.AtLimit:
		return quotaExceeded
	default:
		return reasonsByKind[refused.Kind]
	}
}
