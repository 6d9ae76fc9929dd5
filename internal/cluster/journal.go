package cluster

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"sort"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/leveretmq/leveret/internal/store"
	"github.com/leveretmq/leveret/segment"
)

const (
	// maxJournalEntries bounds the journal's memory. A node that is further behind gets a snapshot.
	maxJournalEntries = 1 << 19
	maxMessageEntries = 4096
)

// journal is Raft's view of the log: where each entry ends. Raft never sees their bytes, which go
// from one node's segments straight into another's.
type journal struct {
	first   uint64 // the index of entries[0], which only marks where the next begins
	entries []entry
	changes map[uint64]*raftpb.ConfChange // by index
}

type entry struct {
	term uint64
	end  store.Position
}

// sealPayload is an entry's index and term, and then its change of members, if it has one.
func sealPayload(e *raftpb.Entry) []byte {
	return append(binary.AppendUvarint(binary.AppendUvarint(nil, e.GetIndex()), e.GetTerm()), e.GetData()...)
}

func newJournal(b base, seals []segment.Seal) (journal, error) {
	j := journal{first: b.Index, entries: []entry{{b.Term, b.End}}, changes: make(map[uint64]*raftpb.ConfChange)}
	for i, seal := range seals {
		if seal.Payload == nil {
			continue
		}
		if index, _ := binary.Uvarint(seal.Payload); i == 0 || index != j.last()+1 {
			j.first, j.entries = index, nil // what came before is retired or damaged
		}
		if err := j.add(seal); err != nil {
			return j, err
		}
	}
	return j, nil
}

func (j *journal) add(seal segment.Seal) error {
	index, a := binary.Uvarint(seal.Payload)
	term, b := binary.Uvarint(seal.Payload[max(a, 0):])
	if a <= 0 || b <= 0 || index != j.last()+1 {
		return fmt.Errorf("the log has entry %d after entry %d", index, j.last())
	}
	if data := seal.Payload[a+b:]; len(data) > 0 {
		j.changes[index] = new(raftpb.ConfChange)
		if err := proto.Unmarshal(data, j.changes[index]); err != nil {
			return err
		}
	}
	j.entries = append(j.entries, entry{term, seal.End})
	return nil
}

func (j *journal) last() uint64 { return j.first + uint64(len(j.entries)) - 1 }

func (j *journal) at(index uint64) entry { return j.entries[index-j.first] }

// reaching returns the first entry that ends at or after a position.
func (j *journal) reaching(p store.Position) uint64 {
	return j.first + uint64(sort.Search(len(j.entries), func(i int) bool { return j.entries[i].end >= p }))
}

// forget drops the entries up to an index, all but that one's end.
func (j *journal) forget(index uint64) {
	if index > j.first {
		j.first, j.entries = index, j.entries[index-j.first:]
		maps.DeleteFunc(j.changes, func(i uint64, _ *raftpb.ConfChange) bool { return i <= index })
	}
}

// impliedCommit is the last change of members but one, since a leader proposes one at a time. A node
// that started without knowing so could count votes by a list that is two changes old.
func (j *journal) impliedCommit() (index uint64) {
	var newest uint64
	for i := range j.changes {
		index, newest = max(index, min(i, newest)), max(newest, i)
	}
	return index
}

// storage is a replica as Raft's [raft.Storage].
type storage struct{ *replica }

func (s storage) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	state := &s.node.state
	hard := &raftpb.HardState{Term: new(state.Term), Vote: new(state.Vote), Commit: new(max(s.applied, s.journal.impliedCommit()))}
	return hard, state.Members.confState(), nil
}

func (s storage) Entries(lo, hi, maxBytes uint64) (entries []*raftpb.Entry, err error) {
	j := &s.journal
	if lo <= j.first {
		return nil, raft.ErrCompacted
	}
	for i := lo; i < min(hi, lo+maxMessageEntries); i++ {
		if i > lo && uint64(s.store.Log().Distance(j.at(lo-1).end, j.at(i).end)) > maxBytes {
			break
		}
		e := &raftpb.Entry{Index: new(i), Term: new(j.at(i).term)}
		if j.changes[i] != nil {
			e.Type = raftpb.EntryConfChange.Enum()
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func (s storage) Term(index uint64) (uint64, error) {
	switch {
	case index < s.journal.first:
		return 0, raft.ErrCompacted
	case index > s.journal.last():
		return 0, raft.ErrUnavailable
	}
	return s.journal.at(index).term, nil
}

func (s storage) LastIndex() (uint64, error)  { return s.journal.last(), nil }
func (s storage) FirstIndex() (uint64, error) { return s.journal.first + 1, nil }

func (s storage) Snapshot() (*raftpb.Snapshot, error) { return s.describeSnapshot(), nil }

var errJournalDamaged = errors.New("the last entries of the log are damaged")
