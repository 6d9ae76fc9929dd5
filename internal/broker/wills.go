package broker

import "github.com/leveretmq/leveret/internal/message"

// A will is a message that is to be published if its client goes without a goodbye. The broker keeps it, in the
// front end's own form and under a key with no slash, so that it outlasts a crash. [TopicPublication.Will] ends it.

// StoreWill keeps a will in place of the key's last or, if it is empty, only removes that.
// No alarm holds it back, because a client must be able to connect and drain a full broker.
func (c *Client) StoreWill(key string, will []byte) error {
	b, err := c.begin()
	if err != nil {
		return err
	}
	k, err := b.keyedQueue(c.vhost, willsRole)
	if err != nil {
		return err
	}
	if err := c.storeKeyed(b, k, []byte(key), will); err != nil {
		return err
	}
	c.syncTo = max(c.syncTo, b.barrier) // a client that leaves does not wait for it
	return nil
}

// isWill tells a stored will from its removal, and from its publication.
func isWill(m *message.Message) bool { return len(m.Exchange) == 0 && len(m.Body) > 0 }

// Wills returns those that are stored, in no order. It is not for an event loop.
func (v *VHost) Wills() (wills [][]byte, err error) {
	k := v.keyed[willsRole].Load()
	for done := k == nil; !done && err == nil; {
		err = v.broker.step(func(b *batch) error {
			done = k.use(b, func() { wills = k.bodies(b) })
			return nil
		})
	}
	return wills, err
}
