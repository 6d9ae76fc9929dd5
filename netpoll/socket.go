package netpoll

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A socket is a non-blocking descriptor. Its calls never sleep, so the hot ones
// bypass the scheduler, and no signal interrupts them.
type socket int32

// duplicate returns a second descriptor for conn. It shares what package net
// set on the first: non-blocking mode, TCP_NODELAY and keep-alives.
func duplicate(conn net.Conn) (socket, error) {
	var fd int
	var dupErr error
	err := control(conn, func(original uintptr) { fd, dupErr = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	return socket(fd), errors.Join(err, os.NewSyscallError("dup", dupErr))
}

// control calls f with the descriptor of a connection or listener.
func control(owner any, f func(fd uintptr)) error {
	conn, ok := owner.(syscall.Conn)
	if !ok {
		return fmt.Errorf("a %T has no descriptor; use a plain TCP or Unix listener", owner)
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(f)
}

// read returns 0 and no error if nothing has arrived.
func (s socket) read(p []byte) (int, error) {
	n, errno := s.transfer(unix.SYS_RECVFROM, p, 0)
	switch {
	case errno == unix.EAGAIN:
		return 0, nil
	case errno != 0:
		return 0, os.NewSyscallError("read", errno)
	case n == 0:
		return 0, io.EOF
	}
	return n, nil
}

// write returns a short count and no error if the socket is full.
func (s socket) write(p []byte) (int, error) {
	n, errno := s.transfer(unix.SYS_SENDTO, p, unix.MSG_NOSIGNAL)
	switch errno {
	case 0:
		return n, nil
	case unix.EAGAIN:
		return 0, nil
	}
	return 0, socketError("write", errno)
}

func (s socket) transfer(call uintptr, p []byte, flags uintptr) (int, syscall.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(s), uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), flags, 0, 0)
	return int(n), errno
}

// hangup says, without reading, how the peer has gone, or nil if it has not.
func (s socket) hangup() error {
	fds := []unix.PollFd{{Fd: int32(s), Events: unix.POLLRDHUP}}
	if n, _ := unix.Poll(fds, 0); n <= 0 { // a poll is interrupted only if it found nothing
		return nil
	}
	if code, _ := unix.GetsockoptInt(int(s), unix.SOL_SOCKET, unix.SO_ERROR); code != 0 {
		return socketError("read", syscall.Errno(code))
	}
	return io.EOF
}

// socketError turns EPIPE, which only says that the peer had closed, into io.EOF.
func socketError(call string, errno syscall.Errno) error {
	if errno == unix.EPIPE {
		return io.EOF
	}
	return os.NewSyscallError(call, errno)
}

// closeWrite fails only if the peer has gone, which the next read reports.
func (s socket) closeWrite() { _ = unix.Shutdown(int(s), unix.SHUT_WR) }

// close frees the descriptor whatever the kernel returns.
func (s socket) close() { _ = unix.Close(int(s)) }
