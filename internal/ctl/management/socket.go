package management

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const socketName = "control.sock"

// ForDataDir returns a client for the first of the directories whose control socket is live.
func ForDataDir(dirs []string, timeout time.Duration) (*Client, error) {
	var causes []string
	for _, dir := range dirs {
		probe, err := dialSocket(context.Background(), dir)
		if err != nil {
			causes = append(causes, describeSocketError(dir, err))
			continue
		}
		_ = probe.Close()
		transport := &http.Transport{
			DialContext:        func(ctx context.Context, _, _ string) (net.Conn, error) { return dialSocket(ctx, dir) },
			DisableCompression: true,
		}
		return &Client{
			Place: filepath.Join(dir, socketName),
			TLS:   &tls.Config{},
			base:  "http://localhost",
			http:  http.Client{Transport: transport, Timeout: timeout},
		}, nil
	}
	cause := fmt.Errorf("%s; start the broker, or pass --data-dir or --url", strings.Join(causes, "; "))
	return nil, &Unreachable{strings.Join(dirs, " or "), cause}
}

// dialSocket goes through a descriptor of the directory, because a socket's address holds only 108 bytes.
func dialSocket(ctx context.Context, dir string) (net.Conn, error) {
	handle, err := os.OpenFile(dir, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	return new(net.Dialer).DialContext(ctx, "unix", fmt.Sprintf("/proc/self/fd/%d/%s", handle.Fd(), socketName))
}

func describeSocketError(dir string, err error) string {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		err = errno
	}
	text := fmt.Sprintf("%s: %v", filepath.Join(dir, socketName), err)
	if errors.Is(err, os.ErrPermission) {
		text += " (run as the broker's user or as root)"
	}
	return text
}
