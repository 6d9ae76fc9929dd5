package disk

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Lock claims the directory until the result is closed or the process ends.
func (d OS) Lock() (io.Closer, error) {
	f, err := os.OpenFile(d.Path("lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		defer f.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			holder, _ := io.ReadAll(f)
			return nil, fmt.Errorf("data directory %s is in use by process %s; stop it or pass another --data-dir",
				string(d), bytes.TrimSpace(holder))
		}
		return nil, fmt.Errorf("locking %s: %w", f.Name(), err)
	}
	// The number is only for the message above, and a full disk must not stop the start.
	_, _ = fmt.Fprintf(f, "%-10d\n", os.Getpid())
	return f, nil
}
