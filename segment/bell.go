package segment

import (
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/leveretmq/leveret/internal/nap"
)

// bell wakes one goroutine that waits in the kernel. A channel would wake it through Go's scheduler,
// which first wakes a thread to look for it, and that takes about as long as the sync it is wanted for.
type bell struct {
	state uint32
	slice nap.TimeSlice // of the goroutine that waits
}

const (
	bellQuiet = iota
	bellRung
	bellAwaited

	futexWaitPrivate = 128
	futexWakePrivate = 129
)

func (b *bell) ring() {
	if atomic.SwapUint32(&b.state, bellRung) == bellAwaited {
		_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.state)), futexWakePrivate, 1)
	}
}

// wait returns when the bell has been rung since the last wait.
func (b *bell) wait() {
	b.slice.Renew()
	for !atomic.CompareAndSwapUint32(&b.state, bellRung, bellQuiet) {
		b.sleep(nil)
	}
}

// waitAtMost is wait with a limit. It may also return early for no reason.
func (b *bell) waitAtMost(limit time.Duration) {
	timeout := unix.NsecToTimespec(limit.Nanoseconds())
	b.sleep(&timeout)
	atomic.StoreUint32(&b.state, bellQuiet)
}

func (b *bell) sleep(timeout *unix.Timespec) {
	atomic.CompareAndSwapUint32(&b.state, bellQuiet, bellAwaited)
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&b.state)), futexWaitPrivate, bellAwaited, uintptr(unsafe.Pointer(timeout)), 0, 0)
}
