package leveret

import (
	"cmp"

	"github.com/leveretmq/leveret/disk"
	"github.com/leveretmq/leveret/internal/auth"
	"github.com/leveretmq/leveret/internal/broker"
	"github.com/leveretmq/leveret/internal/cluster"
	"github.com/leveretmq/leveret/internal/store"
)

const guestPassword = "guest"

// openBroker recovers the broker, or gives a new one its first vhost and user, and imports the definitions.
func (s *Server) openBroker() (err error) {
	c := &s.config
	defer func() { s.definitions = nil }()
	isNew := false
	var refusal error // Open would blame the first user for it
	s.broker, err = s.recoverBroker(broker.Options{
		Store:            s.storeOptions(),
		MaxMessageBytes:  int(c.MaxMessageSize),
		AckTimeout:       c.AckTimeout,
		MemoryLimitBytes: int64(c.MemoryLimit / clientMemoryShare),
		Seed: func(change *broker.Change) error {
			isNew = true
			if err := c.seed(change); err != nil {
				return err
			}
			// In the same change, so that a file that is refused leaves the directory new.
			refusal = s.importDefinitions(change)
			return refusal
		},
	})
	if err != nil {
		return cmp.Or(refusal, err)
	}
	s.onClose(s.broker.Close)
	if !isNew && s.replica == nil && c.DefaultUser+c.DefaultPass+c.DefaultVHost != "" {
		c.Logger.Info("default-user, default-pass and default-vhost were not applied: the data directory is not new")
	}
	if s.replica != nil {
		s.importAsLeader()
	} else if !isNew {
		return s.broker.Administer(s.importDefinitions)
	}
	return nil
}

func (s *Server) storeOptions() store.Options {
	return store.Options{Logger: s.config.Logger, DiskReserveBytes: int64(max(s.config.DiskReserve, 0)), OnSync: s.commits.Observe, Probe: s.probeDisk}
}

func (s *Server) recoverBroker(options broker.Options) (*broker.Broker, error) {
	if s.replica != nil {
		options.Node, options.Cluster = s.config.Node, "leveret@"+s.node.Status().Cluster
		return broker.Lead(s.replica, options)
	}
	dir := disk.OS(s.config.DataDir)
	if err := cluster.CheckSingle(dir); err != nil {
		return nil, err
	}
	return broker.Open(dir, options)
}

func (c *Config) firstLogin() (user, password, vhost string) {
	return cmp.Or(c.DefaultUser, auth.GuestUser), cmp.Or(c.DefaultPass, guestPassword), cmp.Or(c.DefaultVHost, "/")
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
