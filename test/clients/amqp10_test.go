//go:build clients

package clients

import (
	"testing"

	"github.com/leveretmq/leveret/test/brokertest"
)

func TestQpidProtonSendsReceivesAndReplies(t *testing.T) {
	require(t, "apt install python3-qpid-proton", python, "-c", "import proton")
	brokertest.Equal(t, brokertest.Start(t).Run(python, "python/amqp10.py"), "received 103\nreplied HELLO\n")
}

func TestRheaSendsReceivesAndReplies(t *testing.T) {
	require(t, "npm ci --prefix test/clients/node", "node", "-e", "require.resolve('rhea', {paths: ['node']})")
	brokertest.Equal(t, brokertest.Start(t).Run("node", "node/amqp10.js"), "received 10003\nreplied HELLO\n")
}
