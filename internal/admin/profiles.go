package admin

import (
	"net/http"
	"net/http/pprof"
	"runtime"
)

// profiles has no cmdline, because flags may hold a password.
var profiles = map[string]http.HandlerFunc{"profile": pprof.Profile, "symbol": pprof.Symbol, "trace": pprof.Trace}

func (*Server) profile(r *request) error {
	serve := profiles[r.names["name"]]
	if serve == nil {
		serve = pprof.Index
	}
	// Contention is recorded only while someone asks for it, because that slows every wait.
	switch r.names["name"] {
	case "mutex":
		runtime.SetMutexProfileFraction(1)
		defer runtime.SetMutexProfileFraction(0)
	case "block":
		runtime.SetBlockProfileRate(1)
		defer runtime.SetBlockProfileRate(0)
	}
	serve(r.response, r.Request)
	return nil
}
