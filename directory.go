package leveret

import (
	"fmt"
	"io/fs"
	"os"

	"github.com/leveretmq/leveret/disk"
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
