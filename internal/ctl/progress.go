package ctl

import (
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// progress returns a bar on standard error, which shows only if a person is watching.
func (s *session) progress(total int64) *progressbar.ProgressBar {
	if !s.informs() || !term.IsTerminal(int(s.stderr.Fd())) {
		return progressbar.DefaultSilent(max(total, 1))
	}
	return progressbar.Default(max(total, 1))
}

// advance moves a bar, whose total grows if more turns up than was expected.
func advance(bar *progressbar.ProgressBar, done, total int64) {
	if total = max(total, done+1); total > bar.GetMax64() {
		bar.ChangeMax64(total)
	}
	_ = bar.Set64(done) // a bar that cannot be drawn is no reason to stop the work
}
