package definitions

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/leveretmq/leveret/internal/broker"
)

// VHost is a vhost's own settings. Exports have them at the top, under "metadata", or both.
type VHost struct {
	Name string `json:"name"`
	Metadata
	Nested Metadata      `json:"metadata"`
	Limits Object[int64] `json:"limits,omitempty"`
}

// Metadata is what an operator says about a vhost. What is left out stays as it is.
type Metadata struct {
	Description           *string `json:"description"`
	Tags                  *Tags   `json:"tags"`
	DefaultQueueType      *string `json:"default_queue_type"`
	ProtectedFromDeletion *Flag   `json:"protected_from_deletion"`
}

// VHostOf describes a vhost, without its limits, which are parameters.
func VHostOf(v *broker.VHost) VHost {
	m := v.Metadata()
	metadata := Metadata{&m.Description, new(Tags(m.Tags)), new(cmp.Or(m.DefaultQueueType, "classic")), new(Flag(m.ProtectedFromDeletion))}
	return VHost{Name: v.Name(), Metadata: metadata, Nested: metadata}
}

func (m *Metadata) edit(target *broker.VHostMetadata) {
	if m.Description != nil {
		target.Description = *m.Description
	}
	if m.Tags != nil {
		target.Tags = *m.Tags
	}
	// RabbitMQ 3.13 exports an unset type as "undefined".
	if m.DefaultQueueType != nil && *m.DefaultQueueType != "undefined" {
		target.DefaultQueueType = *m.DefaultQueueType
	}
	if m.ProtectedFromDeletion != nil {
		target.ProtectedFromDeletion = bool(*m.ProtectedFromDeletion)
	}
}

// Put adds the vhost or updates it.
func (v *VHost) Put(c *broker.Change) (created bool, err error) {
	created, err = c.PutVHost(v.Name, func(m *broker.VHostMetadata) {
		v.Nested.edit(m)
		v.edit(m)
	})
	if err != nil || len(v.Limits) == 0 {
		return created, err
	}
	return created, EditLimits(c, v.Name, func(limits map[string]int64) { maps.Copy(limits, v.Limits) })
}

func findVHost(c *broker.Change, name string) (*broker.VHost, error) {
	if v := c.VHost(name); v != nil {
		return v, nil
	}
	if name == "" {
		return nil, errors.New("it names no vhost; import a single vhost's export into a vhost")
	}
	return nil, fmt.Errorf("vhost '%s' not found", name)
}

const limitsParameter = "limits"

// EditLimits changes a vhost's limits.
func EditLimits(c *broker.Change, vhost string, edit func(map[string]int64)) error {
	v, err := findVHost(c, vhost)
	if err != nil {
		return err
	}
	limits := map[string]int64{}
	if old := c.Parameter(v, broker.ComponentLimits, limitsParameter); old != nil {
		if err := json.Unmarshal(old, &limits); err != nil {
			return err
		}
	}
	if edit(limits); len(limits) == 0 {
		c.DeleteParameter(v, broker.ComponentLimits, limitsParameter)
		return nil
	}
	value, err := json.Marshal(limits)
	if err == nil {
		_, err = c.PutParameter(v, broker.Parameter{Component: broker.ComponentLimits, Name: limitsParameter, Value: value})
	}
	return err
}
