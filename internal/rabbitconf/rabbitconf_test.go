package rabbitconf

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

type (
	files    map[string]string
	settings map[string]string
)

// translate writes the files to a directory, which DIR in a variable stands for.
func translate(t *testing.T, written files, variables ...string) (*Translation, error) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range written {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var environ []string
	for _, variable := range variables {
		environ = append(environ, strings.Replace(variable, "=DIR", "="+dir, 1))
	}
	return Translate(dir, environ)
}

func conf(lines ...string) files { return files{"rabbitmq.conf": strings.Join(lines, "\n")} }

// expect compares the settings that differ from those of no configuration, and what is named.
func expect(t *testing.T, written files, variables []string, want settings, named ...string) {
	t.Helper()
	translation, err := translate(t, written, variables...)
	if err != nil {
		t.Fatal(err)
	}
	defaults := settings{"amqp-listen": "[:5672]", "http-listen": "[:15672]", "metrics-listen": "[:15692]", "loopback-users": "[guest]"}
	got := settings{}
	for name, setting := range translation.Settings {
		if value := fmt.Sprint(setting.Value); value != defaults[name] {
			got[name] = value
		}
	}
	for name := range defaults {
		if _, ok := translation.Settings[name]; !ok {
			got[name] = "unset"
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%q %q, -want +got:\n%s", written, variables, diff)
	}
	var noted []string
	for _, note := range translation.Notes {
		noted = append(noted, strings.Fields(note.Origin)[0])
	}
	if diff := cmp.Diff(named, noted); diff != "" {
		t.Errorf("%q %q, names -want +got:\n%s", written, variables, diff)
	}
}

func TestListenersAreRabbitMQs(t *testing.T) {
	expect(t, nil, nil, settings{})
	expect(t, nil, []string{"RABBITMQ_NODE_PORT=5673", "RABBITMQ_NODE_IP_ADDRESS=::1"}, settings{"amqp-listen": "[[::1]:5673]"})
	expect(t, conf("listeners.tcp.1 = 0.0.0.0:1", "listeners.tcp.2 = :::1", "listeners.tcp.3 = ::1:2", "listeners.tcp.4 = 3"), nil,
		settings{"amqp-listen": "[:1 [::1]:2 :3]"})
	expect(t, conf("management.listener.port = 80", "management.listener.ssl = false", "prometheus.tcp.ip = 127.0.0.1"), nil,
		settings{"http-listen": "[:80]", "metrics-listen": "[127.0.0.1:15692]"})
	expect(t, files{"enabled_plugins": "% mine\n[rabbitmq_shovel_management, rabbitmq_top]."}, nil, settings{"metrics-listen": "unset"}, "rabbitmq_top")
	expect(t, conf("management.tcp.port = 80"), []string{"RABBITMQ_ENABLED_PLUGINS=rabbitmq_prometheus"}, settings{"http-listen": "[]"}, "management.tcp.port")
}

func TestSTOMPListensWhereItsPluginsWould(t *testing.T) {
	plugins := []string{"RABBITMQ_ENABLED_PLUGINS=rabbitmq_management,rabbitmq_prometheus,rabbitmq_web_stomp"}
	expect(t, conf("stomp.listeners.tcp.1 = 1", "web_stomp.tcp.port = 2"), nil, settings{}, "stomp.listeners.tcp.1", "web_stomp.tcp.port")
	expect(t, files{"enabled_plugins": "[rabbitmq_management,rabbitmq_prometheus,rabbitmq_stomp]."}, nil, settings{"stomp-listen": "[:61613]"})
	expect(t, nil, plugins, settings{"stomp-listen": "[:61613]", "ws-listen": "[:15674]"})
	expect(t, conf("stomp.listeners.tcp.1 = 127.0.0.1:1", "stomp.default_user = guest", "stomp.default_vhost = v", "web_stomp.port = 2"), plugins,
		settings{"stomp-listen": "[127.0.0.1:1]", "ws-listen": "[:2]"}, "stomp.default_vhost")
	expect(t, conf("stomp.listeners.tcp = none", "stomp.listeners.ssl.1 = 61614", "ssl_options.certfile = c", "ssl_options.keyfile = k",
		"web_stomp.tcp.listener = none", "web_stomp.ssl.port = 3", "web_stomp.ssl.certfile = c", "web_stomp.ssl.keyfile = k"), plugins,
		settings{"stomp-listen": "[]", "stomps-listen": "[:61614]", "wss-listen": "[:3]", "tls-cert": "c", "tls-key": "k"})
	for _, line := range []string{"web_stomp.use_http_auth = true", "stomp.proxy_protocol = true"} {
		if _, err := translate(t, conf(line), plugins...); err == nil {
			t.Errorf("%s has not stopped the start", line)
		}
	}
}

func TestMQTTListensWhereItsPluginsWould(t *testing.T) {
	enabled := "RABBITMQ_ENABLED_PLUGINS=rabbitmq_management,rabbitmq_prometheus,"
	plugins := []string{enabled + "rabbitmq_web_mqtt"}
	expect(t, conf("mqtt.allow_anonymous = false", "web_mqtt.tcp.port = 2"), nil, settings{}, "mqtt.allow_anonymous", "web_mqtt.tcp.port")
	expect(t, conf("mqtt.allow_anonymous = true", "mqtt.vhost = /", "mqtt.max_packet_size_authenticated = 9", "mqtt.prefetch = 5"),
		[]string{enabled + "rabbitmq_mqtt"}, settings{"mqtt-listen": "[:1883]"}, "mqtt.max_packet_size_authenticated", "mqtt.prefetch")
	for _, line := range []string{"mqtt.allow_anonymous = false", "anonymous_login_user = none"} {
		expect(t, conf(line), []string{enabled + "rabbitmq_mqtt"}, settings{"mqtt-listen": "[:1883]", "mqtt-require-login": "true"})
	}
	expect(t, nil, []string{enabled + "rabbitmq_web_mqtt,rabbitmq_web_stomp"},
		settings{"mqtt-listen": "[:1883]", "stomp-listen": "[:61613]", "ws-listen": "[:15674 :15675]"})
	expect(t, conf("mqtt.listeners.tcp = none", "mqtt.listeners.ssl.default = 8883", "ssl_options.certfile = c", "ssl_options.verify = verify_peer",
		"mqtt.ssl_cert_login = true", "ssl_cert_login_from = common_name",
		"web_mqtt.tcp.listener = none", "web_mqtt.ssl.port = 3", "web_mqtt.ssl.certfile = c"), plugins,
		settings{"mqtt-listen": "[]", "mqtts-listen": "[:8883]", "wss-listen": "[:3]", "tls-cert": "c", "tls-client-auth": "required", "tls-login-from": "common-name"})
	for _, line := range []string{
		"mqtt.allow_anonymous = no", "mqtt.alow_anonymous = false", "anonymous_login_user = ann", "mqtt.vhost = v", "mqtt.exchange = x",
		"mqtt.ssl_cert_client_id_from = distinguished_name", "mqtt.proxy_protocol = true", "web_mqtt.ssl.password = p",
	} {
		key, _, _ := strings.Cut(line, " ")
		if _, err := translate(t, conf(line), plugins...); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s gave %v", line, err)
		}
	}
}

func TestTLS(t *testing.T) {
	const server = "listeners.tcp = none\nlisteners.ssl.default = 5671\nssl_options.certfile = c\nssl_options.keyfile = k\nssl_options.cacertfile = a"
	with := func(more ...string) settings {
		all := settings{"amqp-listen": "[]", "amqps-listen": "[:5671]", "tls-cert": "c", "tls-key": "k"}
		for i := 0; i < len(more); i += 2 {
			all[more[i]] = more[i+1]
		}
		return all
	}
	expect(t, conf(server, "ssl_options.verify = verify_none", "ssl_options.versions.1 = tlsv1.2"), nil, with(), "ssl_options.cacertfile")
	expect(t, conf(server, "ssl_options.verify = verify_peer", "ssl_options.depth = 2", "ssl_cert_login_from = common_name"), nil,
		with("tls-client-auth", "required", "tls-client-ca", "a", "tls-client-issuers", "3"), "ssl_cert_login_from")
	expect(t, conf(server, "ssl_options.verify = verify_peer", "ssl_options.fail_if_no_peer_cert = false", "auth_mechanisms.1 = EXTERNAL",
		"auth_mechanisms.2 = PLAIN", "ssl_cert_login_from = subject_alternative_name", "ssl_cert_login_san_type = uri"), nil,
		with("tls-client-auth", "optional", "tls-client-ca", "a", "tls-login-from", "uri"))
	expect(t, conf("management.ssl.port = 443", "management.ssl.certfile = c", "management.ssl.keyfile = k"), nil,
		settings{"http-listen": "[]", "https-listen": "[:443]", "tls-cert": "c", "tls-key": "k"})
	expect(t, conf("ssl_options.certfile = c"), nil, settings{}, "ssl_options.certfile")
}

func TestGuestLeavesLoopbackOnlyWhenNamed(t *testing.T) {
	guestNamed := []string{"RABBITMQ_DEFAULT_USER=guest"}
	expect(t, nil, guestNamed, settings{"default-user": "guest", "loopback-users": "[none]"})
	expect(t, nil, []string{"LEVERET_DEFAULT_USER=guest"}, settings{"loopback-users": "[none]"})
	expect(t, conf("loopback_users.guest = true"), guestNamed, settings{"default-user": "guest"})
	expect(t, conf("loopback_users.guest = false"), nil, settings{"loopback-users": "[none]"})
	expect(t, conf("loopback_users.ann = true", "loopback_users = none"), nil, settings{"loopback-users": "[none]"})
	expect(t, conf("loopback_users.ann = true", "loopback_users.bob = false"), nil, settings{"loopback-users": "[ann guest]"})
	expect(t, nil, []string{"RABBITMQ_DEFAULT_USER=", "RABBITMQ_DEFAULT_PASS=x"}, settings{"default-pass": "x"})
}

func TestFirstUser(t *testing.T) {
	expect(t, files{"secret": "a b\r\n"}, []string{"RABBITMQ_DEFAULT_PASS_FILE=DIR/secret"}, settings{"default-pass": "a b"})
	expect(t, conf("default_permissions.read = .*", "default_user_tags.administrator = true"), nil, settings{})
	expect(t, files{"advanced.config": `[{rabbit, [{default_user_tags, [administrator]}, {default_permissions, [<<".*">>, <<".*">>, <<".*">>]}]}].`}, nil, settings{})
	expect(t, conf("anonymous_login_user = none", "anonymous_login_pass = guest", "num_acceptors.ssl = 1"), nil, settings{}, "anonymous_login_user", "num_acceptors.ssl")
	expect(t, conf("load_definitions = d"), []string{"RABBITMQ_DEFAULT_USER=ann"}, settings{"definitions": "d"}, "RABBITMQ_DEFAULT_USER")
	expect(t, conf("definitions.import_backend = local_filesystem", "definitions.local.path = d"), nil, settings{"definitions": "d"})
}

func TestOAuth(t *testing.T) {
	const chain = "auth_backends.1 = rabbit_auth_backend_oauth2\nauth_backends.2 = internal"
	expect(t, conf(chain, "management.oauth_provider_url = i", "auth_oauth2.resource_server_id = r", "auth_oauth2.scope_prefix = ''",
		"auth_oauth2.preferred_username_claims.1 = a", "auth_oauth2.preferred_username_claims.2 = b", "auth_oauth2.scope_aliases.admin = x y",
		"auth_oauth2.scope_aliases.1.alias = api://dev", "auth_oauth2.scope_aliases.1.scope = z",
		"management.oauth_enabled = true", "management.oauth_client_id = c", "management.oauth_scopes = openid r"), nil,
		settings{
			"oauth-issuer": "i", "oauth-resource-server-id": "r", "oauth-scope-prefix": "''", "oauth-username-claims": "[a b]",
			"oauth-scope-aliases": "api://dev=z;admin=x y", "oauth-client-id": "c", "oauth-client-scopes": "[openid r]",
		})
	expect(t, conf(chain, "auth_oauth2.issuer = i", "management.oauth_client_id = c"), nil, settings{"oauth-issuer": "i"}, "management.oauth_client_id")
	expect(t, conf("auth_oauth2.issuer = i"), nil, settings{}, "auth_oauth2.issuer")
}

func TestLDAP(t *testing.T) {
	const chain = "auth_backends.1 = cache\nauth_cache.cached_backend = ldap\nauth_backends.2 = internal\nauth_ldap.servers.1 = a"
	expect(t, conf(chain, "auth_ldap.dn_lookup_base = dc=b", "auth_cache.cache_ttl = 7"), nil,
		settings{"ldap-servers": "[ldap://a:389]", "ldap-plaintext": "true", "ldap-user-base": "dc=b", "ldap-group-base": "dc=b", "ldap-cache": "7ms"})
	expect(t, conf(chain, "auth_ldap.use_starttls = true"), nil, settings{"ldap-servers": "[ldap://a:389]"})
	expect(t, conf(chain, "auth_ldap.use_ssl = true", "auth_ldap.port = 636", "auth_ldap.servers.2 = ::1", "auth_ldap.user_dn_pattern = cn=${username}"), nil,
		settings{"ldap-servers": "[ldaps://a:636 ldaps://[::1]:636]", "ldap-user-dn": "cn=${username}"})
}

func TestLimitsAndLog(t *testing.T) {
	expect(t, conf("channel_max = 0", "connection_max = infinity", "consumer_timeout = 5", "handshake_timeout = 6", "heartbeat = 0",
		"max_message_size = 536870912", "disk_free_limit.absolute = 1GB", "log.console.level = warning", "log.console.formatter = json",
		"vm_memory_high_watermark.relative = 0.6", "mqtt.listeners.ssl.default = 8883"), nil,
		settings{
			"channel-max": "65535", "max-connections": "0", "ack-timeout": "5ms", "handshake-timeout": "6ms", "heartbeat": "0s",
			"max-message-size": "134217728", "disk-reserve": "1GB", "log-level": "warn", "log-format": "json",
		}, "mqtt.listeners.ssl.default", "max_message_size", "vm_memory_high_watermark.relative")
}

func TestLaterSourcesWin(t *testing.T) {
	written := files{
		"rabbitmq.conf":    "heartbeat = 1\nchannel_max = 1\nconnection_max = 1\nconsumer_timeout = 1\ninclude more/*.conf",
		"more/a.conf":      "default_vhost = $(PLACE)",
		"conf.d/10-a.conf": "channel_max = 9",
		"conf.d/20-b.conf": "channel_max = 2\nconnection_max = 2",
		"conf.d/README":    "not read",
		"advanced.config":  "[{rabbit, [{connection_max, 3}, {consumer_timeout, 3}]}].",
	}
	expect(t, written, []string{"PLACE=shop", "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=+S 2:2 -rabbit consumer_timeout undefined"},
		settings{"heartbeat": "1s", "channel-max": "2", "max-connections": "3", "ack-timeout": never, "default-vhost": "shop"}, "+S")
	for _, name := range []string{"other", "other.conf"} {
		expect(t, files{"rabbitmq.conf": "bad", "other.conf": "heartbeat = 2"}, []string{"RABBITMQ_CONFIG_FILE=DIR/" + name}, settings{"heartbeat": "2s"})
	}
	expect(t, files{"rabbitmq-env.conf": "NODE_PORT=1 # one\nexport RABBITMQ_NODE_IP_ADDRESS=\"::1\""}, []string{"RABBITMQ_NODE_PORT=2"},
		settings{"amqp-listen": "[[::1]:2]"})
}

func TestErlangConfiguration(t *testing.T) {
	expect(t, files{"rabbitmq.config": `%% 100% old
		[{rabbit, [{loopback_users, []}, {tcp_listeners, [{"127.0.0.1", 1}, 2]}, {vm_memory_high_watermark, 0.4}]}, {kernel, []},
		 {rabbitmq_management, [{listener, [{port, 3}]}, {load_definitions, "/a%b \"c\".json"}]}].`}, nil,
		settings{"loopback-users": "[none]", "amqp-listen": "[127.0.0.1:1 :2]", "http-listen": "[:3]", "definitions": `/a%b "c".json`},
		"rabbit.vm_memory_high_watermark")
	expect(t, files{"advanced.config": `[{rabbit, [{loopback_users, [<<"ann">>]}, {default_vhost, <<"é"/utf8>>}, {x, #{y => 'Z'}}]}].`}, nil,
		settings{"loopback-users": "[ann guest]", "default-vhost": "é"}, "rabbit.x.y")
	expect(t, nil, []string{`RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-rabbitmq_management load_definitions "/d.json" -rabbit log_levels [{connection,error}]`},
		settings{"definitions": "/d.json"}, "rabbit.log_levels.connection")
}

func TestFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const plain = "default_vhost=café # ours\n\n\tdefault_pass = ' a#b' \n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{plain, "\uFEFF" + plain, strings.ReplaceAll(plain, "\n", "\r\n"), utf16} {
		expect(t, conf(text), nil, settings{"default-vhost": "café", "default-pass": " a#b"})
	}
}

func TestOtherVariablesAreNamed(t *testing.T) {
	expect(t, nil, []string{
		"RABBITMQ_PASSWORD=x", "RABBITMQ_NODENAME=a@b", "RABBITMQ_LOGS=-", "RABBITMQ_SERVICE_PORT_AMQP_SSL=1", "RABBITMQ_CONFIG_FILE=DIR/missing",
	}, settings{}, "RABBITMQ_CONFIG_FILE", "RABBITMQ_NODENAME", "RABBITMQ_PASSWORD")
}

func TestWhatCannotBeHonouredOrReadIsRefusedByName(t *testing.T) {
	const secret = "xyzzy"
	const tls = "listeners.ssl.default = 5671\nssl_options.certfile = c\n"
	const local = "auth_backends.1 = internal\n"
	const oauth = local + "auth_backends.2 = oauth2\nauth_oauth2.issuer = i\n"
	refused := func(written files, variable, want string) {
		t.Helper()
		_, err := translate(t, written, variable)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%q %s gave %v, which should name %q and no value", written, variable, err, want)
		}
	}
	for _, text := range []string{
		"auth_backends.1 = http", "auth_mechanisms.1 = EXTERNAL", "default_permissions.write = ^$", "default_user_tags.administrator = false",
		"default_users.ann.password = xyzzy", "default_pass = encrypted:xyzzy", "credential_validator.min_length = 30", "loopback_users.guest = no",
		"prometheus.authentication.enabled = true", "prometheus.ssl.port = 1", "management.disable_basic_auth = true", "management.listener.ssl = true",
		"management.restrictions.operator_policy_changes.disabled = true", "definitions.https.url = https://ann:xyzzy@host",
		tls + "ssl_options.password = xyzzy", tls + "ssl_options.versions.1 = tlsv1.3", tls + "ssl_options.ciphers.1 = X", tls + "ssl_options.crl_check = true",
		tls + "ssl_options.fail_if_no_peer_cert = true", tls + "management.ssl.verify = verify_peer", tls + "management.ssl.certfile = other",
		local + "auth_backends.2 = oauth2", local + "auth_backends.2 = ldap", local + "auth_backends.2.authn = ldap", local + "auth_backends.2 = http",
		oauth + "auth_oauth2.verify_aud = false", oauth + "auth_oauth2.scope_aliases.a = x;b=y", oauth + "management.oauth_provider_url = other",
		local + "auth_backends.2 = ldap\nauth_ldap.servers.1 = a\nauth_ldap.queries.vhost_access = {constant, false}",
		"listeners.tpc.default = 127.0.0.1:5672", "management.tpc.ip = 127.0.0.1", "Loopback_Users.ann = true",
		"listeners.tcp.default = xyzzy", "heartbeat = 1.5", "default_pass = $(xyzzy)", "load_definitions = a\nmanagement.load_definitions = b",
	} {
		refused(conf(text), "", strings.Fields(text[strings.LastIndex(text, "\n")+1:])[0])
	}
	refused(conf("", "default_pass xyzzy"), "", "rabbitmq.conf:2")
	refused(conf("auth_backends.1 = oauth2", "auth_oauth2.issuer = i"), "", "must list internal")
	refused(conf("include rabbitmq.conf"), "", "nested")
	refused(files{"rabbitmq.conf/file": ""}, "", "is a directory")
	refused(files{"advanced.config": `[{rabbit, [{default_pass, "xyzzy"]}].`}, "", "advanced.config")
	refused(files{"advanced.config": `[{rabbit, [{auth_backends, [{a, b}]}]}].`}, "", "auth_backends")
	refused(files{"enabled_plugins": "[a b]."}, "", "enabled_plugins")
	refused(files{"rabbitmq-env.conf": "NODE_PORT=$xyzzy"}, "", "rabbitmq-env.conf:1")
	refused(nil, "RABBITMQ_SSL_CERTFILE=xyzzy", "RABBITMQ_SSL_CERTFILE")
	refused(nil, "RABBITMQ_DEFAULT_PASSWORD=xyzzy", "RABBITMQ_DEFAULT_PASSWORD")
	refused(nil, "RABBITMQ_DEFAULT_PASS_FILE=DIR/missing", "RABBITMQ_DEFAULT_PASS_FILE")
	refused(nil, "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-rabbit heartbeat", "ERL_ARGS")
}
