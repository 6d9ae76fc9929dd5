package stomp

import (
	"bytes"

	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/refusal"
)

// heldBytes is the memory that a transaction, or a frame in one, takes beyond its own bytes.
const heldBytes = 256

// transactions are held by the session, because a client may have several open and send outside them
// too. At COMMIT, one is replayed on a channel in transaction mode, which stores all its messages or none.
type transactions struct {
	open       map[string]*transaction
	committing *broker.Channel
}

type transaction struct {
	messages []broker.Publication
	answers  []answer
	receipts []string // of its SENDs, which are stored only by the COMMIT
	bytes    int
}

// transactionOf returns the transaction that a frame is part of, or nil.
func (s *Session) transactionOf(f *frame) (*transaction, error) {
	id, given := f.lookUp("transaction")
	if !given {
		return nil, nil
	}
	if tx := s.open[string(id)]; tx != nil {
		return tx, nil
	}
	return nil, passingf("Bad transaction", "Invalid transaction identifier: %.300q\n", id)
}

func (s *Session) transact(f *frame) error {
	id := f.text("transaction")
	if !f.has("transaction") {
		return passingf("Missing transaction", "%q must include a 'transaction' header\n", f.command)
	}
	if string(f.command) == "BEGIN" {
		return s.begin(id)
	}
	tx, err := s.transactionOf(f)
	if err != nil {
		return err
	}
	delete(s.open, id)
	if string(f.command) == "COMMIT" {
		return s.commit(tx)
	}
	s.release(tx, tx.bytes)
	return nil
}

func (s *Session) begin(id string) error {
	if s.open[id] != nil {
		return fatalf("Bad transaction", "Transaction %.300q has begun already\n", id)
	}
	if s.open == nil {
		s.open = make(map[string]*transaction)
	}
	s.open[id] = &transaction{}
	return s.reserve(s.open[id], heldBytes+len(id))
}

func (s *Session) reserve(tx *transaction, size int) error {
	if tx.bytes+size > broker.MaxTransactionBytes {
		return refusal.New(refusal.Precondition, "a transaction holds at most %d bytes", broker.MaxTransactionBytes)
	}
	if !s.link.Account().Reserve(size) {
		return refusal.New(refusal.Exhausted, "the broker's memory limit leaves no room for a larger transaction; try again later")
	}
	tx.bytes += size
	return nil
}

func (s *Session) release(tx *transaction, size int) {
	tx.bytes -= size
	s.link.Account().Charge(-size)
}

func sizeOf(p *broker.Publication) int {
	return len(p.Exchange) + len(p.RoutingKey) + len(p.Properties) + len(p.Body)
}

func (s *Session) holdMessage(tx *transaction, p *broker.Publication, f *frame) error {
	receipt := f.text("receipt")
	if err := s.reserve(tx, heldBytes+sizeOf(p)+len(receipt)); err != nil {
		return err
	}
	tx.messages = append(tx.messages, broker.Publication{
		Exchange: bytes.Clone(p.Exchange), RoutingKey: bytes.Clone(p.RoutingKey), Properties: bytes.Clone(p.Properties), Body: bytes.Clone(p.Body),
	})
	if f.has("receipt") {
		tx.receipts = append(tx.receipts, receipt)
	}
	return nil
}

func (s *Session) holdAnswer(tx *transaction, a answer) error {
	tx.answers = append(tx.answers, a)
	return s.reserve(tx, heldBytes)
}

// commit sets the steps of a COMMIT. The answers follow the messages into the log, so a crash
// between them brings a delivery back and loses nothing.
func (s *Session) commit(tx *transaction) (err error) {
	for _, a := range tx.answers {
		if s.byTag[a.subscription.tag] != a.subscription {
			return fatalf("Subscription not found", "The transaction answers a message of %.300q, which has ended", a.subscription.describe())
		}
	}
	if len(tx.messages) > 0 {
		if s.committing == nil {
			if s.committing, err = s.link.OpenChannel(transactionChannel); err != nil {
				return err
			}
		}
		s.steps.Add(s.committing.SelectTransactions, func() error { return s.replay(tx) }, s.committing.Commit)
	}
	s.steps.Add(func() error { return s.finishCommit(tx) })
	return nil
}

func (s *Session) replay(tx *transaction) error {
	for len(tx.messages) > 0 {
		p := &tx.messages[0]
		if err := s.committing.Publish(p); err != nil {
			return err
		}
		s.release(tx, sizeOf(p)) // the broker has its own copy
		*p, tx.messages = broker.Publication{}, tx.messages[1:]
	}
	return nil
}

func (s *Session) finishCommit(tx *transaction) error {
	for ; len(tx.answers) > 0; tx.answers = tx.answers[1:] {
		a := tx.answers[0]
		if s.byTag[a.subscription.tag] != a.subscription { // the broker has cancelled it meanwhile
			continue
		}
		if err := a.apply(); err != nil {
			return err
		}
	}
	for _, id := range tx.receipts {
		s.oweReceipt(id)
	}
	s.release(tx, tx.bytes)
	return nil
}
