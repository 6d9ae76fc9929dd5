package leveret

import (
	"cmp"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/store"
)

const guestPassword = "guest"

// openBroker recovers the broker, or gives a new one its first vhost and user.
func (s *Server) openBroker() (err error) {
	c := &s.config
	isNew := false
	s.broker, err = broker.Open(disk.OS(c.DataDir), broker.Options{
		Store:            store.Options{Logger: c.Logger, DiskReserveBytes: int64(max(c.DiskReserve, 0)), OnSync: s.commits.Observe},
		MaxMessageBytes:  int(c.MaxMessageSize),
		AckTimeout:       c.AckTimeout,
		MemoryLimitBytes: int64(c.MemoryLimit / clientMemoryShare),
		Seed: func(change *broker.Change) error {
			isNew = true
			return c.seed(change)
		},
	})
	if err != nil {
		return err
	}
	s.onClose(s.broker.Close)
	if !isNew && c.DefaultUser+c.DefaultPass+c.DefaultVHost != "" {
		c.Logger.Info("default-user, default-pass and default-vhost were not applied: the data directory is not new")
	}
	return nil
}

func (c *Config) firstLogin() (user, password, vhost string) {
	return cmp.Or(c.DefaultUser, broker.GuestUser), cmp.Or(c.DefaultPass, guestPassword), cmp.Or(c.DefaultVHost, "/")
}

// seed makes the first vhost and user. Beside a definitions file it makes only those that were asked for.
func (c *Config) seed(change *broker.Change) error {
	name, password, vhost := c.firstLogin()
	wantsUser := c.Definitions == "" || c.DefaultUser+c.DefaultPass != ""
	if !wantsUser && c.DefaultVHost == "" {
		return nil
	}
	_, err := change.PutVHost(vhost, func(m *broker.VHostMetadata) { m.Description = "Default virtual host" })
	if err != nil || !wantsUser {
		return err
	}
	hash := auth.NewPassword
	if password == guestPassword {
		hash = auth.PublicPassword
	}
	return change.PutUser(&auth.User{
		Name: name, Password: hash(password), Tags: []string{auth.TagAdministrator},
		Permissions: map[string]*auth.Permissions{vhost: {Configure: auth.Everything, Write: auth.Everything, Read: auth.Everything}},
	})
}
