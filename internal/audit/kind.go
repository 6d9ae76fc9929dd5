package audit

import (
	"cmp"
	"log/slog"
	"strings"
)

// Class is how much an event matters. Each has its own room, so that a flood of one costs the others nothing.
type Class int

const (
	Routine Class = iota // what applications do all day
	Cleanup              // a temporary queue has gone with messages in it
	Refusal              // also forced closes
	Change               // something was destroyed or exported, or access or rules were changed
	Alarm
	classCount
)

var classes = [classCount]struct {
	name  string
	level slog.Level
	quota int // of one source in one period
}{
	Routine: {"routine", slog.LevelDebug, 10_000},
	Cleanup: {"cleanup", slog.LevelInfo, 100},
	Refusal: {"refusal", slog.LevelWarn, 100},
	Change:  {"change", slog.LevelInfo, 1000},
	Alarm:   {"alarm", slog.LevelWarn, 10},
}

func (c Class) String() string { return classes[c].name }

// Kind is a type of event.
type Kind struct {
	// Key is the routing key, which is RabbitMQ's where that has such an event.
	Key   string
	Class Class
	// Counts says that its events have a number of messages.
	Counts bool
	// Private says that it is not for the users of its vhost, because it is about other users' access.
	Private bool

	message    string // in the log, unless that is the key's words
	nameHeader string // unless that is "name"
	userHeader string // a second header for the user, if RabbitMQ has one
}

func (k *Kind) text() string { return cmp.Or(k.message, strings.ReplaceAll(k.Key, ".", " ")) }

// The kinds. docs/audit.md lists them.
var (
	Login            = &Kind{Key: "user.authentication.success", Class: Routine, message: "logged in", userHeader: "name"}
	LoginRefused     = &Kind{Key: "user.authentication.failure", Class: Refusal, message: "login refused", userHeader: "name"}
	VHostRefused     = &Kind{Key: "vhost.access.refused", Class: Refusal, Private: true}
	AccessRefused    = &Kind{Key: "access.refused", Class: Refusal}
	LimitReached     = &Kind{Key: "limit.reached", Class: Refusal}
	ConnectionOpened = &Kind{Key: "connection.created", Class: Routine, userHeader: "user"}
	ConnectionClosed = &Kind{Key: "connection.closed", Class: Routine, userHeader: "user"}
	ConnectionForced = &Kind{Key: "connection.forced", Class: Refusal, message: "closing a connection"}

	QueueCreated          = &Kind{Key: "queue.created", Class: Routine}
	QueueUpdated          = &Kind{Key: "queue.updated", Class: Change}
	QueueDeleted          = &Kind{Key: "queue.deleted", Class: Change, Counts: true}
	TemporaryQueueDeleted = &Kind{Key: "queue.deleted", Class: Cleanup, Counts: true}
	EmptyQueueDeleted     = &Kind{Key: "queue.deleted", Class: Routine, Counts: true} // and temporary
	QueuePurged           = &Kind{Key: "queue.purged", Class: Change, Counts: true}
	MessagesDeleted       = &Kind{Key: "queue.messages.deleted", Class: Change, Counts: true}
	MessagesTaken         = &Kind{Key: "queue.messages.taken", Class: Change, Counts: true}
	MessagesReplayed      = &Kind{Key: "queue.messages.replayed", Class: Change, Counts: true}
	MessagesRead          = &Kind{Key: "queue.messages.read", Class: Routine, Counts: true}

	ExchangeCreated     = &Kind{Key: "exchange.created", Class: Routine}
	ExchangeDeleted     = &Kind{Key: "exchange.deleted", Class: Change, Counts: true}
	ExchangeAutoDeleted = &Kind{Key: "exchange.deleted", Class: Routine, Counts: true}
	BindingCreated      = &Kind{Key: "binding.created", Class: Routine, nameHeader: "destination_name"}
	BindingDeleted      = &Kind{Key: "binding.deleted", Class: Change, nameHeader: "destination_name"}
	// BindingLapsed is of a binding that is not durable, or goes with one of its ends.
	BindingLapsed = &Kind{Key: "binding.deleted", Class: Routine, nameHeader: "destination_name"}

	VHostCreated       = &Kind{Key: "vhost.created", Class: Change}
	VHostUpdated       = &Kind{Key: "vhost.updated", Class: Change}
	VHostDeleted       = &Kind{Key: "vhost.deleted", Class: Change, Counts: true}
	VHostLimitsSet     = &Kind{Key: "vhost.limits.set", Class: Change}
	VHostLimitsCleared = &Kind{Key: "vhost.limits.cleared", Class: Change}
	TracingSet         = &Kind{Key: "vhost.tracing.set", Class: Change}

	UserCreated            = &Kind{Key: "user.created", Class: Change}
	UserDeleted            = &Kind{Key: "user.deleted", Class: Change}
	PasswordChanged        = &Kind{Key: "user.password.changed", Class: Change}
	PasswordCleared        = &Kind{Key: "user.password.cleared", Class: Change}
	TagsSet                = &Kind{Key: "user.tags.set", Class: Change}
	UserLimitsSet          = &Kind{Key: "user.limits.set", Class: Change, nameHeader: "username"}
	UserLimitsCleared      = &Kind{Key: "user.limits.cleared", Class: Change, nameHeader: "username"}
	PermissionSet          = &Kind{Key: "permission.created", Class: Change, Private: true, nameHeader: "user"}
	PermissionDeleted      = &Kind{Key: "permission.deleted", Class: Change, Private: true, nameHeader: "user"}
	TopicPermissionSet     = &Kind{Key: "topic.permission.created", Class: Change, Private: true, nameHeader: "user"}
	TopicPermissionDeleted = &Kind{Key: "topic.permission.deleted", Class: Change, Private: true, nameHeader: "user"}

	PolicySet             = &Kind{Key: "policy.set", Class: Change}
	PolicyCleared         = &Kind{Key: "policy.cleared", Class: Change}
	OperatorPolicyCleared = &Kind{Key: "operator.policy.cleared", Class: Change}
	ParameterSet          = &Kind{Key: "parameter.set", Class: Change}
	ParameterCleared      = &Kind{Key: "parameter.cleared", Class: Change}
	LinkRestarted         = &Kind{Key: "federation.link.restarted", Class: Change}
	ShovelRestarted       = &Kind{Key: "shovel.restarted", Class: Change}

	DefinitionsExported = &Kind{Key: "definitions.exported", Class: Change}
	DefinitionsImported = &Kind{Key: "definitions.imported", Class: Change}
	BackupSent          = &Kind{Key: "backup.sent", Class: Change}
	BackupFailed        = &Kind{Key: "backup.failed", Class: Change}
	NodeUpdated         = &Kind{Key: "node.updated", Class: Change}
	NodeAdded           = &Kind{Key: "node.added", Class: Change}
	NodeRemoved         = &Kind{Key: "node.removed", Class: Change}
	LeadHandedOver      = &Kind{Key: "leader.handover", Class: Change}
	LeaderElected       = &Kind{Key: "leader.elected", Class: Change}

	AlarmSet     = &Kind{Key: "alarm.set", Class: Alarm, nameHeader: "source"}
	AlarmCleared = &Kind{Key: "alarm.cleared", Class: Alarm, nameHeader: "source"}
	VHostFull    = &Kind{Key: "alarm.set", Class: Alarm, nameHeader: "source", message: "a vhost is at its byte limit: its publishers are blocked"}
	DiskLow      = &Kind{Key: "alarm.set", Class: Alarm, nameHeader: "source", message: "disk space is low: publishers are blocked"}
	DiskBack     = &Kind{Key: "alarm.cleared", Class: Alarm, nameHeader: "source", message: "disk space is back: publishers resume"}
)

// dropped returns the kind of the event that stands for events of a kind that were left out.
func (k *Kind) dropped() *Kind {
	return &Kind{Key: "events.dropped", Class: k.Class, Counts: k.Counts, Private: k.Private}
}
