package ctl_test

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/leveretmq/leveret/test/brokertest"
	"github.com/leveretmq/leveret/test/ctl/ctltest"
)

func TestMQTTConnectionsAndRetainedMessagesShow(t *testing.T) {
	t.Parallel()
	address := brokertest.ReserveAddress(t)
	b := brokertest.Start(t, "--mqtt-listen", address, "--ws-listen", "127.0.0.1:0")
	ctl := ctltest.Local(t, b)
	b.Dial()
	conn, err := net.Dial("tcp", address)
	must(t, err)
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(brokertest.Patience)))
	const connect, retain = "\x10\x10\x00\x04MQTT\x04\x02\x00\x00\x00\x04lamp", "\x33\x08\x00\x01t\x00\x01off"
	_, err = io.WriteString(conn, connect+retain)
	must(t, err)
	_, err = io.ReadFull(conn, make([]byte, 8)) // the CONNACK and the PUBACK
	must(t, err)

	ctl.Prints("lamp\t"+conn.LocalAddr().String()+" -> "+address+"\n", "-s", "list_mqtt_connections")
	ctl.Prints("guest\trunning\n", "-s", "list_mqtt_connections", "user", "connection_state")
	ctl.Prints("/\t1\t3\n", "-s", "list_vhosts", "name", "retained_messages", "retained_message_bytes")
	ctl.Run("check_protocol_listener", "mqtt")
	ctl.Run("check_protocol_listener", "web-mqtt")
	ctl.Fails(69, "No active listener", "check_protocol_listener", "mqtts")

	get := func(path string) string {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, strings.Replace(b.HTTPURL, "//", "//guest:guest@", 1)+path, nil)
		must(t, err)
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		must(t, err)
		return string(body)
	}
	contains(t, get("/api/vhosts/%2F"), `"retained_messages":1`, `"retained_message_bytes":3`)
	contains(t, get("/metrics"), `leveret_retained_messages{vhost="/"} 1`, `leveret_retained_message_bytes{vhost="/"} 3`)
}

func TestAGeneratedPasswordIsPrintedAndHasAFastHash(t *testing.T) {
	t.Parallel()
	b := brokertest.Start(t)
	ctl := ctltest.Local(t, b)
	first := strings.TrimSpace(ctl.Run("-s", "add_user", "lamp", "--generate-password"))
	ctl.Run("authenticate_user", "lamp", first)
	contains(t, b.API("GET", "/api/users/lamp", ""), "rabbit_password_hashing_sha256")

	var second struct{ Password string }
	ctl.JSON(&second, "change_password", "lamp", "--generate-password")
	brokertest.Equal(t, len(second.Password), 26)
	ctl.Run("authenticate_user", "lamp", second.Password)
	ctl.Fails(65, "invalid credentials", "authenticate_user", "lamp", first)
	ctl.Fails(64, "not both", "change_password", "lamp", "mine", "--generate-password")
	ctl.Fails(67, "does not exist", "change_password", "nobody", "--generate-password")
	if strings.Contains(b.Logs(), second.Password) {
		t.Error("the password is in the log")
	}
}
