package leveret

import (
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"github.com/leveretmq/leveret/disk"
)

const (
	controlSocketName = "control.sock"
	// control is the protocol of that socket: HTTP with an operator's rights.
	control Protocol = "control"
	// maxSocketPathBytes is what a Unix socket's address can hold.
	maxSocketPathBytes = 107
)

// openDirectory makes the data directory if need be, locks it and keeps others out of it.
func (s *Server) openDirectory() (err error) {
	c := &s.config
	if c.DataDir == "" {
		if c.DataDir, err = os.MkdirTemp("", "leveret-"); err != nil {
			return err
		}
		s.onClose(func() error { return os.RemoveAll(c.DataDir) })
	}
	dir, err := disk.Create(c.DataDir)
	if err != nil {
		return fmt.Errorf("data-dir: %w", err)
	}
	info, err := os.Stat(c.DataDir)
	if err != nil {
		return fmt.Errorf("data-dir: %w", err)
	}
	if info.Mode()&fs.ModeSticky != 0 {
		return fmt.Errorf("data-dir: %s is shared between users and cannot be made private; name a directory inside it", c.DataDir)
	}
	lock, err := dir.Lock()
	if err != nil {
		return err
	}
	s.onClose(lock.Close)

	const others = 0o077
	if info.Mode()&others == 0 {
		return nil
	}
	// A container's volume often belongs to root. The files in it are private all the same.
	if err := os.Chmod(c.DataDir, info.Mode()&^others); err != nil {
		c.Logger.Warn("the data directory could not be made private", "error", err)
	} else {
		c.Logger.Info("made the data directory private to its owner", "directory", c.DataDir)
	}
	return nil
}

// listenForControl opens the control socket. The directory's lock shows that an old one is dead.
func (s *Server) listenForControl() error {
	path := filepath.Join(s.config.DataDir, controlSocketName)
	remove := func() error { return disk.RemoveIfPresent(disk.OS(s.config.DataDir), controlSocketName) }
	if err := remove(); err != nil {
		return err
	}
	address := path
	if len(path) > maxSocketPathBytes {
		dir, err := os.Open(s.config.DataDir)
		if err != nil {
			return err
		}
		defer dir.Close()
		address = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), controlSocketName)
	}
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: address})
	if err != nil {
		return err
	}
	l.SetUnlinkOnClose(false) // by then the descriptor in its address may be another directory's
	s.onClose(remove)
	if err := os.Chmod(path, 0o600); err != nil {
		_ = l.Close()
		return err
	}
	s.listeners[control] = []net.Listener{l}
	return nil
}
