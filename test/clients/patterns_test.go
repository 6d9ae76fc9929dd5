//go:build clients

package clients

import (
	"os/exec"
	"slices"
	"testing"

	"github.com/leveretmq/leveret/test/brokertest"
)

const (
	python    = "/usr/bin/python3" // the one that sees Debian's packages
	classPath = "/usr/share/java/amqp-client.jar:/usr/share/java/slf4j-api.jar:/usr/share/java/slf4j-nop.jar"
)

func TestMain(m *testing.M) { brokertest.Main(m) }

func TestJavaClientRunsThePatterns(t *testing.T) {
	require(t, "apt install default-jdk-headless", "javac", "-version")
	require(t, "apt install librabbitmq-client-java", "javap", "-cp", classPath, "com.rabbitmq.client.Channel")
	checkPatterns(t, "java", "-cp", classPath, "java/Patterns.java")
}

func TestPikaRunsThePatterns(t *testing.T) {
	require(t, "apt install python3-pika", python, "-c", "import pika")
	checkPatterns(t, python, "python/patterns.py")
}

func TestAmqplibRunsThePatterns(t *testing.T) {
	require(t, "apt install nodejs npm", "node", "--version")
	require(t, "npm ci --prefix test/clients/node", "node", "-e", "require.resolve('amqplib', {paths: ['node']})")
	checkPatterns(t, "node", "node/patterns.js")
}

func checkPatterns(t *testing.T, command ...string) {
	t.Helper()
	brokertest.CheckPatterns(t, func(_ *testing.T, pattern string) []string {
		return slices.Concat(command, []string{pattern})
	})
}

// require fails the test with the remedy unless the probe succeeds.
func require(t *testing.T, remedy, probe string, args ...string) {
	t.Helper()
	if output, err := exec.Command(probe, args...).CombinedOutput(); err != nil {
		t.Fatalf("this test needs %q: %v\n%s", remedy, err, output)
	}
}
