package leveret

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/store"
)

const (
	probeFileName = "probe"
	// newProbeFileName shows that the directory takes a new file, as the next segment will be.
	newProbeFileName = "probe.new"
)

// Ping reports whether the broker still works: every event loop takes a turn, the definitions can
// be locked, the log syncs what it holds, and the disk completes a write. It gives up when ctx ends.
func (s *Server) Ping(ctx context.Context) error {
	probe := s.probeStore
	if m := s.membership; m != nil {
		probe = s.probeDisk
		// Losing the lead is no fault of this node's.
		if leader := m.leader.Load(); leader != nil {
			if err := leader.Ping(ctx); err != nil && leader.replica.Err() == nil && m.leader.Load() == leader {
				return err
			}
		}
	} else if err := s.loops.Ping(ctx); err != nil {
		return err
	}
	probed := make(chan error, 1)
	go func() { probed <- probe() }()
	select {
	case err := <-probed:
		return err
	case <-ctx.Done():
		return fmt.Errorf("the disk or the log does not answer: %w", ctx.Err())
	}
}

func (s *Server) probeStore() error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.closers == nil {
		return errors.New("the broker is closed")
	}
	log := s.broker.Store()
	if err := cmp.Or(log.Await(log.End()), log.Err()); err != nil {
		return fmt.Errorf("the log has failed: %w", err)
	}
	if err := s.broker.Administer(func(*broker.Change) error { return nil }); err != nil {
		return err
	}
	return s.probeDisk()
}

// probeDisk asks the disk through files of its own, because an idle log has nothing to sync or make.
// A full disk has answered: a restart would not help, and consumers can still drain it.
func (s *Server) probeDisk() error {
	dir := disk.OS(s.config.DataDir)
	err := writeProbe(dir.Path(probeFileName))
	if err == nil {
		err = os.WriteFile(dir.Path(newProbeFileName), nil, 0o600)
	}
	if err == nil {
		err = disk.RemoveIfPresent(dir, newProbeFileName)
	}
	if err != nil && !isShortage(err) {
		return fmt.Errorf("the disk refuses a write: %w", err)
	}
	return nil
}

func isShortage(err error) bool {
	return store.IsDiskFull(err) || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

func writeProbe(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|syscall.O_DSYNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString("\n")
	return errors.Join(err, f.Close())
}
