package ctl

import (
	"bufio"
	"context"
	"os"
	"strings"
	"time"

	"github.com/leveretmq/leveret/internal/ctl/management"
)

var defaultDataDirs = []string{"leveret-data", "/var/lib/leveret"}

// session is what a command runs with.
type session struct {
	*options
	ctx    context.Context
	api    *management.Client
	stdin  *os.File
	stdout *bufio.Writer
	stderr *os.File
	// rawStdout is what stdout writes to, for output that is not text.
	rawStdout *os.File
	// answered is whether the command has printed a result of its own.
	answered bool
}

// offline is the session of a command that needs no broker, or that connects by itself.
type offline struct{ *session }

// connect finds the broker. A flag goes before either variable.
func (s *session) connect() (_ *session, err error) {
	if s.timeout() < 0 {
		return nil, failf(exitUsage, "--timeout must not be negative")
	}
	if s.URL == "" && s.DataDir == "" {
		s.URL, s.DataDir = os.Getenv("LEVERET_URL"), os.Getenv("LEVERET_DATA_DIR")
	}
	if s.URL != "" {
		if s.api, err = management.ForURL(s.URL, s.CACert, s.timeout()); err != nil {
			return nil, &failure{exitUsage, err}
		}
		if err := s.checkNode(s.api.Host); err != nil {
			return nil, err
		}
		return s, s.checkMember()
	}
	self, _ := os.Hostname() // without one, only localhost is this machine
	if err := s.checkNode(self); err != nil {
		return nil, err
	}
	dirs := defaultDataDirs
	if s.DataDir != "" {
		dirs = []string{s.DataDir}
	}
	if s.api, err = management.ForDataDir(dirs, s.timeout()); err != nil {
		return nil, err
	}
	if err := s.api.Trust(s.CACert); err != nil {
		return nil, err
	}
	return s, s.checkMember()
}

// checkMember keeps a command that is aimed at one node of a cluster from going to another.
func (s *session) checkMember() error {
	if s.Node == "" {
		return nil
	}
	c, _ := s.cluster() // the command itself finds out what is wrong
	if _, isMember := c.member(s.Node); isMember && s.Node != c.Node {
		return failf(exitUsage, "%s is node %s; reach %s with its own --data-dir or --url", s.api.Place, c.Node, s.Node)
	}
	return nil
}

// checkNode keeps a script that is aimed at another machine from changing this one.
func (s *session) checkNode(brokerHost string) error {
	_, host, named := strings.Cut(s.Node, "@")
	short, _, _ := strings.Cut(brokerHost, ".")
	if s.Longnames && short == brokerHost { // a machine seldom knows its own domain
		host, _, _ = strings.Cut(host, ".")
	}
	if named && host != brokerHost && host != short && (host != "localhost" || s.URL != "") {
		return failf(exitUsage, "node %s is not on %s; reach another machine with --url", s.Node, brokerHost)
	}
	return nil
}

func (s *session) timeout() time.Duration {
	if s.Timeout == nil {
		return time.Minute
	}
	return time.Duration(*s.Timeout * float64(time.Second))
}

// ensureDeleted deletes something whose absence is no error.
func (s *session) ensureDeleted(path string) error {
	if err := s.api.Delete(s.ctx, path); !management.IsNotFound(err) {
		return err
	}
	return nil
}
