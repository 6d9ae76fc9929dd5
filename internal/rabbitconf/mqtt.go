package rabbitconf

func (t *translator) translateMQTT() {
	if !t.listenAsProtocol("mqtt", "1883") {
		return
	}
	t.choose("mqtt-require-login", "anonymous_login_user", map[string]string{"none": "true"})
	t.choose("mqtt-require-login", "mqtt.allow_anonymous", map[string]string{"false": "true"})
	// These decide who a client without a login is, and whose permissions and topic permissions apply.
	for _, fixed := range [][2]string{
		{"mqtt.allow_anonymous", "true"}, {"anonymous_login_user", guest}, {"anonymous_login_pass", guest},
		{"mqtt.vhost", "/"}, {"mqtt.exchange", "amq.topic"},
	} {
		if e, ok := t.take(fixed[0]); ok && e.value != fixed[1] {
			t.refuse(e.origin)
		}
	}
	t.accept("mqtt.disconnect_on_unauthorized", "true")
	t.pass("mqtt.disconnect_on_unauthorized", "a refused publish always closes a connection of MQTT 3, and never one of MQTT 5")
	t.accept("mqtt.sparkplug", "false")
	t.pass("mqtt.max_packet_size_authenticated", "max_message_size covers MQTT too")
	t.pass("mqtt.max_packet_size_unauthenticated", noCounterpart)
	t.pass("mqtt.max_session_expiry_interval_seconds", "a policy's expires limits how long a session is kept")
}
