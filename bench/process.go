package bench

import (
	"bytes"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// CPUTime returns the user and system time that the broker's process has used.
func (b *Broker) CPUTime() (time.Duration, error) { return processCPU(b.PID) }

// processCPU returns the user and system time that all the threads of a process have used.
func processCPU(pid int) (time.Duration, error) {
	const schedulerClock = 2
	id := ^int32(pid)<<3 | schedulerClock // as clock_getcpuclockid(3) makes it
	var used unix.Timespec
	if err := unix.ClockGettime(id, &used); err != nil {
		return 0, fmt.Errorf("reading the CPU time of process %d; is it running? %w", pid, err)
	}
	return time.Duration(used.Nano()), nil
}

// processRssAnon returns the bytes of a process that are in memory and belong to no file.
func processRssAnon(pid int) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	var kib int64
	if err == nil {
		_, rest, _ := bytes.Cut(status, []byte("\nRssAnon:"))
		_, err = fmt.Sscan(string(rest), &kib)
	}
	if err != nil {
		return 0, fmt.Errorf("reading the memory of process %d: %w", pid, err)
	}
	return kib << 10, nil
}

var processStart = time.Now()

// clock returns monotonic time.
func clock() time.Duration { return time.Since(processStart) }

// reading is the state of the counters at one end of a measurement.
type reading struct {
	at        time.Duration
	count     int
	toolCPU   time.Duration
	brokerCPU time.Duration
}

func takeReading(brokerPID, count int) (r reading, err error) {
	var usage unix.Rusage
	if err := unix.Getrusage(unix.RUSAGE_SELF, &usage); err != nil {
		return r, os.NewSyscallError("getrusage", err)
	}
	r = reading{at: clock(), count: count, toolCPU: time.Duration(usage.Utime.Nano() + usage.Stime.Nano())}
	if brokerPID != 0 {
		r.brokerCPU, err = processCPU(brokerPID)
	}
	return r, err
}
