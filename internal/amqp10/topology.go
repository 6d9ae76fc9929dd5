package amqp10

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/message"
	"github.com/leveretmq/leveret/internal/refusal"
	"github.com/leveretmq/leveret/proto"
	wire "github.com/leveretmq/leveret/proto/amqp10"
)

// The management node's queues, exchanges and bindings.

var noContent = response{status: http.StatusNoContent}

// decode reads the request's body, a map, into the variables that its keys name.
func (r *request) decode(what string, into map[string]any) error {
	if r.body.Kind() != wire.KindMap {
		return badRequest("the body must be a map that describes the %s", what)
	}
	for key, value := range r.body.Pairs() {
		ok := false
		switch variable := into[string(key.Data)].(type) {
		case *bool:
			*variable, ok = value.Bool()
		case *string:
			_, ok = value.Text()
			*variable = string(value.Data)
		case *proto.Table:
			*variable, ok = message.TableOf(value), value.Kind() == wire.KindMap || value.IsNull()
		}
		if !ok {
			return badRequest("bad %s property %.100q, of type %s", what, key.Data, value.Kind())
		}
	}
	return nil
}

// object is a map with string keys that is being encoded.
type object struct {
	encoded []byte
	start   wire.Collection
	count   int
}

func newObject(dst []byte) *object {
	o := new(object)
	o.encoded, o.start = wire.OpenMap(dst)
	return o
}

func add[T any](o *object, key string, appendValue func([]byte, T) []byte, value T) {
	o.encoded = appendValue(wire.AppendString(o.encoded, key), value)
	o.count += 2
}

func (o *object) close() []byte { return o.start.Close(o.encoded, o.count) }

func appendArguments(dst []byte, arguments proto.Table) []byte {
	o := newObject(dst)
	for name, value := range arguments.All() {
		add(o, string(name), message.AppendAMQP10Value, value)
	}
	return o.close()
}

// appendOneString appends an array that has a single string.
func appendOneString(dst []byte, text string) []byte {
	dst, array := wire.OpenArray(dst, wire.CodeString32)
	return array.Close(append(binary.BigEndian.AppendUint32(dst, uint32(len(text))), text...), 1)
}

func (r *request) getQueue() (response, error) {
	status, err := r.client.FindQueue(r.name)
	if err != nil {
		return response{}, err
	}
	return response{http.StatusOK, r.describeQueue(status)}, nil
}

func (r *request) describeQueue(status broker.QueueStatus) []byte {
	info, arguments := broker.QueueInfo{Type: "classic", AutoDelete: true}, proto.Table(nil) // as for direct reply-to
	if q := r.vhost.Queue(status.Name); q != nil {
		info, arguments = q.Info(), q.Arguments()
	}
	o := newObject(nil)
	add(o, "name", wire.AppendString, status.Name)
	add(o, "vhost", wire.AppendString, r.vhost.Name())
	add(o, "type", wire.AppendString, info.Type)
	add(o, "durable", wire.AppendBool, info.Durable || info.Owner != nil) // it means nothing for an exclusive queue, and clients expect their default back
	add(o, "auto_delete", wire.AppendBool, info.AutoDelete)
	add(o, "exclusive", wire.AppendBool, info.Owner != nil)
	add(o, "arguments", appendArguments, arguments)
	add(o, "message_count", wire.AppendUlong, uint64(status.Messages))
	add(o, "consumer_count", wire.AppendUint, uint32(status.Consumers))
	add(o, "leader", wire.AppendString, r.vhost.NodeName())
	add(o, "replicas", appendOneString, r.vhost.NodeName())
	return o.close()
}

// conflict gives its status to a declare that disagrees with what exists, or with itself.
func conflict(err error) error {
	if refusal.Is(err, refusal.Precondition) && refusal.From(err).Cause != refusal.AtLimit {
		return statusError{err, http.StatusConflict}
	}
	return err
}

func (r *request) declareQueue() (response, error) {
	spec, exclusive := broker.QueueSpec{Name: r.name, Durable: true}, false
	err := r.decode("queue", map[string]any{
		"durable": &spec.Durable, "auto_delete": &spec.AutoDelete, "exclusive": &exclusive, "arguments": &spec.Arguments,
	})
	if err != nil {
		return response{}, err
	}
	if r.name == "" {
		return response{}, badRequest("declare queue with empty name not allowed")
	}
	status, err := r.client.DeclareQueue(spec, exclusive)
	switch {
	case err != nil:
		return response{}, conflict(err)
	case status.Created:
		return response{http.StatusCreated, r.describeQueue(status)}, nil
	}
	return response{http.StatusOK, r.describeQueue(status)}, nil
}

func (r *request) deleteQueue() (response, error) {
	return counted(r.client.DeleteQueue(r.name, false, false))
}

func (r *request) purgeQueue() (response, error) { return counted(r.client.Purge(r.name)) }

func counted(messages int, err error) (response, error) {
	o := newObject(nil)
	add(o, "message_count", wire.AppendUlong, uint64(messages))
	return response{http.StatusOK, o.close()}, err
}

func (r *request) declareExchange() (response, error) {
	spec := broker.ExchangeSpec{Name: r.name, Type: "direct", Durable: true}
	err := r.decode("exchange", map[string]any{
		"type": &spec.Type, "durable": &spec.Durable, "auto_delete": &spec.AutoDelete, "internal": &spec.Internal, "arguments": &spec.Arguments,
	})
	if err != nil {
		return response{}, err
	}
	existed := r.vhost.Exchange(r.name) != nil
	if _, err = r.client.DeclareExchange(spec); existed {
		err = conflict(err)
	}
	return noContent, err
}

func (r *request) deleteExchange() (response, error) {
	return noContent, r.client.DeleteExchange(r.name, false)
}

func (r *request) bind() (response, error) {
	var spec broker.BindingSpec
	var exchange string
	err := r.decode("binding", map[string]any{
		"source": &spec.Source, "destination_queue": &spec.Destination, "destination_exchange": &exchange,
		"binding_key": &spec.RoutingKey, "arguments": &spec.Arguments,
	})
	if err != nil {
		return response{}, err
	}
	if spec.ToExchange = spec.Destination == ""; spec.ToExchange {
		spec.Destination = exchange
	}
	if err = r.client.Bind(spec); refusal.Is(err, refusal.NotFound) {
		err = statusError{err, http.StatusBadRequest}
	}
	return noContent, err
}

// bindingsNamed returns the bindings that the fields src, key, and dstq or dste name.
func (r *request) bindingsNamed(fields map[string]string) ([]broker.BindingSpec, error) {
	queue, toQueue := fields["dstq"]
	exchange, toExchange := fields["dste"]
	if toQueue == toExchange {
		return nil, badRequest("a binding is named by src, key, and either dstq or dste")
	}
	return r.client.Bindings(broker.BindingSpec{Source: fields["src"], Destination: queue + exchange, ToExchange: toExchange, RoutingKey: fields["key"]})
}

func (r *request) listBindings() (response, error) {
	fields := make(map[string]string)
	for name := range r.query {
		fields[name] = r.query.Get(name)
	}
	bindings, err := r.bindingsNamed(fields)
	encoded, list := wire.OpenList(nil)
	for _, b := range bindings {
		kind := "queue"
		if b.ToExchange {
			kind = "exchange"
		}
		o := newObject(encoded)
		add(o, "source", wire.AppendString, b.Source)
		add(o, "destination_"+kind, wire.AppendString, b.Destination)
		add(o, "binding_key", wire.AppendString, b.RoutingKey)
		add(o, "arguments", appendArguments, b.Arguments)
		add(o, "location", wire.AppendString,
			"/bindings/src="+escape(b.Source)+";dst"+kind[:1]+"="+escape(b.Destination)+";key="+escape(b.RoutingKey)+";args="+hashOf(b.Arguments))
		encoded = o.close()
	}
	return response{http.StatusOK, list.Close(encoded, len(bindings))}, err
}

// hashOf tells apart the bindings that differ only in their arguments.
func hashOf(arguments proto.Table) string {
	if len(arguments) == 0 {
		return ""
	}
	sum := sha256.Sum256(arguments)
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

func (r *request) unbind() (_ response, err error) {
	fields := make(map[string]string)
	for field := range strings.SplitSeq(r.name, ";") {
		name, escaped, _ := strings.Cut(field, "=")
		value, failure := unescapeName(escaped)
		fields[name], err = value, errors.Join(err, failure)
	}
	if err != nil {
		return response{}, err
	}
	bindings, err := r.bindingsNamed(fields)
	if i := slices.IndexFunc(bindings, func(b broker.BindingSpec) bool { return hashOf(b.Arguments) == fields["args"] }); i >= 0 {
		err = r.client.Unbind(bindings[i])
	}
	return noContent, err
}
