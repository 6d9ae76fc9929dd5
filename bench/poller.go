package bench

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// alarmIndex stands for the alarm in an event.
const alarmIndex = -1

// poller waits for sockets and for an alarm. The alarm is a timerfd, which unlike Go's timers and
// epoll's timeout is exact to microseconds and has no timer slack.
type poller struct {
	epoll, timer int
	alarm        time.Duration
	events       [256]unix.EpollEvent
}

func newPoller() (p *poller, err error) {
	p = new(poller)
	if p.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	if p.timer, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC); err == nil {
		// Edge-triggered, so that the timer never needs reading.
		err = p.control(unix.EPOLL_CTL_ADD, p.timer, alarmIndex, unix.EPOLLIN|unix.EPOLLET)
	}
	if err != nil {
		p.close()
		return nil, os.NewSyscallError("timerfd", err)
	}
	return p, nil
}

func (p *poller) close() {
	_ = unix.Close(p.epoll)
	_ = unix.Close(p.timer)
}

// control registers fd under index, which comes back in the Fd field of its events.
func (p *poller) control(operation, fd, index int, events uint32) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.epoll, operation, fd, &unix.EpollEvent{Events: events, Fd: int32(index)}))
}

func (p *poller) add(fd, index int) error {
	return p.control(unix.EPOLL_CTL_ADD, fd, index, unix.EPOLLIN)
}

func (p *poller) watchWrites(fd, index int, watch bool) error {
	events := uint32(unix.EPOLLIN)
	if watch {
		events |= unix.EPOLLOUT
	}
	return p.control(unix.EPOLL_CTL_MOD, fd, index, events)
}

// setAlarm makes wait return at a time later than now.
func (p *poller) setAlarm(at, now time.Duration) error {
	if at == p.alarm {
		return nil
	}
	p.alarm = at
	return os.NewSyscallError("timerfd_settime", unix.TimerfdSettime(p.timer, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(at - now))}, nil))
}

func (p *poller) wait(timeout time.Duration) ([]unix.EpollEvent, error) {
	n, err := unix.EpollWait(p.epoll, p.events[:], int(timeout.Milliseconds()))
	if err != nil && !wouldBlock(err) {
		return nil, os.NewSyscallError("epoll_wait", err)
	}
	return p.events[:max(n, 0)], nil
}
