//go:build clients

package clients

import (
	"fmt"
	"strings"
	"testing"

	"github.com/leveretmq/leveret/test/brokertest"
)

// The command fails unless each library has had deliveries.
func TestLoadRunsWithEveryLibraryAndLeavesNoQueue(t *testing.T) {
	broker := brokertest.Start(t)
	url := fmt.Sprintf("%s?name=measured&pid=%d", broker.URL, broker.Pid)
	table := broker.Run("go", "run", "./load", "--processes=1", "--warm-up=0", "--duration=100ms", url)
	brokertest.Equal(t, strings.Count(table, "measured"), 4)
	brokertest.Equal(t, strings.TrimSpace(broker.API("GET", "/api/queues", "")), "[]")
}
