package ctl

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const retryPause = 100 * time.Millisecond

// await tries until check passes, fails for good, or the time is up.
func (s *session) await(usualSeconds float64, complaint string, check func() error) error {
	if s.Timeout == nil {
		s.Timeout = &usualSeconds
	}
	if s.timeout() > 0 {
		ctx, cancel := context.WithTimeout(s.ctx, s.timeout())
		defer cancel()
		defer func(outer context.Context) { s.ctx = outer }(s.ctx)
		s.ctx = ctx
	}
	var reason error
	for {
		err := check()
		if _, final := errors.AsType[finalError](err); err == nil || final || !mayPass(err) {
			return err
		}
		if reason == nil || s.ctx.Err() == nil { // a try that the deadline cut short says nothing
			reason = err
		}
		select {
		case <-s.ctx.Done():
			return failf(exitTimeout, "%s within %v: %v", complaint, s.timeout(), reason)
		case <-time.After(retryPause):
		}
	}
}

// finalError ends a wait, whatever its status.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

const notStarted = "the broker has not started"

// reach connects afresh, and runs a health check.
func (s *session) reach(check string) error {
	if _, err := s.connect(); err != nil {
		return err
	}
	return s.askHealth(check)
}

// mayPass reports whether a broker that is still starting could be the cause of an error.
func mayPass(err error) bool {
	status := statusFor(err)
	return status == exitUnavailable || status == exitTimeout || status == exitSoftware // the last is a proxy's 502
}

type awaitStartup struct{}

func (*awaitStartup) Run(s offline) error {
	return s.await(300, notStarted, func() error { return s.reach(inService) })
}

type awaitQuorum struct{}

func (*awaitQuorum) Run(s offline) error {
	return s.await(120, "the cluster has not gained a node to spare", func() error { return s.reach(quorumCritical) })
}

type awaitOnlineNodes struct {
	Count uint `arg:""`
}

func (c *awaitOnlineNodes) Run(s offline) error {
	return s.await(300, "the nodes have not started", func() error {
		if err := s.reach(inService); err != nil || c.Count <= 1 {
			return err
		}
		cluster, err := s.cluster()
		switch running := len(cluster.running()); {
		case err != nil:
			return err
		case cluster.isSingle():
			return finalError{failf(exitSoftware, "this is a single broker, so %d nodes will never be online", c.Count)}
		case uint(running) < c.Count:
			return failf(exitUnavailable, "%d of %d are running", running, c.Count)
		}
		return nil
	})
}

type wait struct {
	PIDFile string `arg:"" optional:"" name:"pidfile" help:"A file that holds, or will hold, the broker's process id."`
	PID     uint32 `short:"P" help:"The broker's process id."`
}

func (c *wait) Run(s offline) error {
	if (c.PIDFile == "") == (c.PID == 0) {
		return failf(exitUsage, "give either a pid file or --pid")
	}
	s.inform("Waiting for the broker to start ...")
	return s.await(10, notStarted, func() error {
		pid := int(c.PID)
		if c.PIDFile != "" {
			text, _ := os.ReadFile(c.PIDFile) // it may not be written yet
			pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		}
		if pid > 0 && errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
			return finalError{failf(exitSoftware, "process %d is not running", pid)}
		}
		return s.reach(inService)
	})
}
