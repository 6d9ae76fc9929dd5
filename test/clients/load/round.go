package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret/bench"
)

const startTimeout = 2 * time.Minute

// figures is deliveries a second, and the cores that the broker used for them.
type figures struct{ rate, cores float64 }

// command returns what starts one process of a library.
func command(ctx context.Context, client, queue string) *exec.Cmd {
	switch client {
	case "java":
		return exec.CommandContext(ctx, "java", "-cp", "/usr/share/java/amqp-client.jar:/usr/share/java/slf4j-api.jar:/usr/share/java/slf4j-nop.jar", "java/Load.java", queue)
	case "node":
		return exec.CommandContext(ctx, "node", "node/load.js", queue)
	case "pika":
		return exec.CommandContext(ctx, "/usr/bin/python3", "python/load.py", queue)
	}
	return exec.CommandContext(ctx, "/proc/self/exe", "go-client", queue)
}

// counter is the output of one process.
type counter struct {
	total   *atomic.Int64
	started func()
}

func (c counter) Write(marks []byte) (int, error) {
	c.total.Add(int64(len(marks)) * deliveriesAMark)
	c.started()
	return len(marks), nil
}

func (m *measure) round(client string, b *bench.Broker) (f figures, err error) {
	control, err := openChannel(clientURL(b))
	if err != nil {
		return f, err
	}
	ctx, stopSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stopSignals()
	ctx, stop := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	var queues []string
	defer func() {
		stop(nil)
		running.Wait()
		for _, queue := range queues {
			_, deleteErr := control.QueueDelete(queue, false, false, false)
			err = errors.Join(err, deleteErr)
		}
	}()

	var delivered atomic.Int64
	started := make(chan struct{}, m.Processes)
	arguments := amqp.Table{}
	if b.QueueType != "" {
		arguments["x-queue-type"] = b.QueueType
	}
	for i := range m.Processes {
		queue := fmt.Sprintf("bench-%d-%d", os.Getpid(), i)
		if _, err := control.QueueDeclare(queue, true, false, false, false, arguments); err != nil {
			return f, err
		}
		queues = append(queues, queue)
		process := command(ctx, client, queue)
		process.Env = append(os.Environ(), "AMQP_URL="+clientURL(b))
		process.Stdout = counter{&delivered, sync.OnceFunc(func() { started <- struct{}{} })}
		process.Stderr = os.Stderr
		running.Go(func() { stop(errors.Join(errors.New("a client ended early"), process.Run())) })
	}
	for range m.Processes {
		select {
		case <-started:
		case <-ctx.Done():
			return f, context.Cause(ctx)
		case <-time.After(startTimeout):
			return f, fmt.Errorf("a client had no deliveries within %v", startTimeout)
		}
	}
	return m.time(ctx, b, &delivered)
}

// time takes the figures of a load that is running.
func (m *measure) time(ctx context.Context, b *bench.Broker, delivered *atomic.Int64) (figures, error) {
	sleep := func(d time.Duration) {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	sleep(m.WarmUp)
	began, countBefore := time.Now(), delivered.Load()
	cpuBefore, errBefore := b.CPUTime()
	sleep(m.Duration)
	seconds, count := time.Since(began).Seconds(), delivered.Load()-countBefore
	cpuAfter, errAfter := b.CPUTime()
	f := figures{rate: float64(count) / seconds, cores: (cpuAfter - cpuBefore).Seconds() / seconds}
	return f, errors.Join(context.Cause(ctx), errBefore, errAfter)
}
