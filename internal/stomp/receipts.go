package stomp

import "time"

// farewellDelay holds DISCONNECT's receipt. If that outruns the thread that asked for it, stomp.py
// does not wait for its reader to end, which then spoils the next connection.
const farewellDelay = 10 * time.Millisecond

// receipt is what the client has asked to be told.
type receipt struct {
	id   string
	last bool // it answers DISCONNECT
}

func (s *Session) oweReceipt(id string) { s.receipts.Owe(receipt{id, s.farewell != nil}, len(id)) }

func (s *Session) sendReceipt(r *receipt, failure error) (sent bool, err error) {
	if failure == nil {
		failure = s.options.Broker.Store().Err() // a message without a receipt of its own may be lost
	}
	if failure != nil {
		s.lastError, s.lastReceipt = failure, r.id
		return false, failure
	}
	if r.last {
		if over, err := s.farewell(); !over {
			return false, err
		}
	}
	out := append(s.conn.Output(), "RECEIPT\n"...)
	out = appendHeader(out, s.parser.version, "receipt-id", r.id)
	s.conn.SetOutput(appendBody(out, ""))
	return true, nil
}
