package broker

import (
	"slices"
	"sync"
)

// watchers is those who are woken when something changes. Its lock is taken last.
type watchers struct {
	mu   sync.Mutex
	list []Waker
}

func (ws *watchers) add(w Waker) (remove func()) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.list = append(ws.list, w)
	return func() {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		ws.list = slices.DeleteFunc(ws.list, func(other Waker) bool { return other == w })
	}
}

func (ws *watchers) wake() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.list {
		w.Wake()
	}
}
