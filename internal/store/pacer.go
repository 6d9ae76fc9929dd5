package store

import (
	"time"

	"github.com/leveretmq/leveret/internal/nap"
)

// pacer pauses background work briefly after each stretch. The kernel often wakes an event loop or
// a client on the core that the work is using, where it would wait for a whole time slice.
type pacer struct {
	off    bool
	worked int // bytes since the last pause
}

func (s *Store) newPacer() pacer { return pacer{off: s.options.Manual} }

// giveWay is told of work that took as long as reading so many bytes. The caller holds no queue's lock.
func (p *pacer) giveWay(bytes int) {
	const stretchBytes, pause = 256 << 10, 50 * time.Microsecond
	if p.worked += bytes; p.worked >= stretchBytes && !p.off {
		p.worked = 0
		nap.For(pause)
	}
}
