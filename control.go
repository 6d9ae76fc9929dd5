package leveret

import (
	"fmt"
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
