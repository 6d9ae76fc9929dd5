package message

import (
	"github.com/leveretmq/leveret/internal/field"
	"github.com/leveretmq/leveret/proto"
)

// ReceivedFromHeader lists the federation links that a message has come over, the last first.
const ReceivedFromHeader = "x-received-from"

// MaxHopsArgument and the two below hold a HopLimit in an exchange's arguments.
const (
	MaxHopsArgument   = "x-max-hops"
	nextNameArgument  = "x-downstream-name"
	nextVHostArgument = "x-downstream-vhost"
)

// Place is a vhost of a broker, as federation knows it.
type Place struct{ Cluster, VHost string }

// Entry returns the fields that stand for the place in a path.
func (p Place) Entry() proto.Table {
	return proto.Table(nil).Append("cluster-name", proto.String(p.Cluster)).Append("vhost", proto.String(p.VHost))
}

// IsIn reports whether a message's or a binding's path has the place. A broker without a name is in none.
func (p Place) IsIn(path proto.Array) bool {
	for value := range path.All() {
		entry, _ := value.Table()
		if p.Cluster != "" && string(field.Get(entry, "cluster-name").Data) == p.Cluster && string(field.Get(entry, "vhost").Data) == p.VHost {
			return true
		}
	}
	return false
}

// HopLimit keeps federated messages from going too far, or in a circle.
type HopLimit struct {
	MaxHops int64
	Next    Place
}

// ReadHopLimit reads what Arguments has written.
func ReadHopLimit(arguments proto.Table) HopLimit {
	return HopLimit{field.Int(arguments, MaxHopsArgument), Place{field.Text(arguments, nextNameArgument), field.Text(arguments, nextVHostArgument)}}
}

// Arguments returns the limit as an exchange's arguments.
func (l HopLimit) Arguments() proto.Table {
	return proto.Table(nil).Append(MaxHopsArgument, proto.Int64(l.MaxHops)).
		Append(nextNameArgument, proto.String(l.Next.Cluster)).Append(nextVHostArgument, proto.String(l.Next.VHost))
}

// Admits reports whether a message with these headers may go on to the next place.
func (l HopLimit) Admits(headers proto.Table) bool {
	path, _ := field.Get(headers, ReceivedFromHeader).Array()
	var hops int64
	for range path.All() {
		hops++
	}
	return hops < l.MaxHops && !l.Next.IsIn(path)
}
