package rabbitconf

import (
	"cmp"
	"slices"
	"strings"
)

const guest = "guest"

func (t *translator) translateLogins() {
	t.translateLoopbackUsers()
	t.translateMechanisms()
	t.translateBackends()
	t.accept("proxy_protocol", "false")
	t.choose("proxy-protocol", "proxy_protocol", map[string]string{"true": "true"})
	for _, key := range []string{"anonymous_login_user", "anonymous_login_pass"} {
		t.accept(key, guest)
		t.pass(key, "a client with no login is guest, from this machine only, until guest is deleted or has another password")
	}
	t.accept("password_hashing_module", "rabbit_password_hashing_sha256")
	t.accept("management.disable_basic_auth", "false")
}

// translateLoopbackUsers keeps guest on loopback until a key or the first user's name says otherwise.
func (t *translator) translateLoopbackUsers() {
	first := cmp.Or(t.environ["LEVERET_DEFAULT_USER"], t.keys["default_user"].value)
	confined := map[string]bool{guest: first != guest}
	none := t.keys["loopback_users"].value == "none"
	t.accept("loopback_users", "none")
	for _, key := range t.under("loopback_users") {
		if name, ok := strings.CutPrefix(key, "loopback_users."); ok {
			confined[name] = t.keys[key].value == "true"
			t.accept(key, "true", "false")
		}
	}
	var names []string
	for name, isConfined := range confined {
		if isConfined && !none {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	if len(names) == 0 {
		names = []string{"none"}
	}
	t.setList("loopback-users", names, "loopback_users")
}

// translateMechanisms honours a list that allows passwords, which Leveret always takes.
func (t *translator) translateMechanisms() {
	keys := t.under("auth_mechanisms")
	lists := func(mechanism string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return t.keys[key].value == mechanism })
	}
	if _, verifies := t.Settings["tls-client-auth"]; verifies && (lists("EXTERNAL") || t.certificatesLogIn) {
		t.translateCertificateLogin()
	} else {
		for _, key := range []string{"ssl_cert_login_from", "ssl_cert_login_san_type", "ssl_cert_login_san_index"} {
			t.pass(key, "it needs verify_peer, and EXTERNAL in auth_mechanisms or a plugin's ssl_cert_login")
		}
	}
	if lists("PLAIN") || lists("AMQPLAIN") {
		for _, key := range keys {
			t.accept(key, "PLAIN", "AMQPLAIN", "EXTERNAL", "ANONYMOUS")
		}
		t.pass("auth_mechanisms", "Leveret offers only PLAIN, AMQPLAIN, EXTERNAL and ANONYMOUS")
	}
}

func (t *translator) translateCertificateLogin() {
	const from = "ssl_cert_login_from"
	t.choose("tls-login-from", from, map[string]string{"distinguished_name": "distinguished-name", "common_name": "common-name"})
	if _, ok := t.keys[from]; ok {
		t.choose("tls-login-from", from, map[string]string{"subject_alternative_name": "dns", "subject_alt_name": "dns"})
		t.choose("tls-login-from", "ssl_cert_login_san_type", map[string]string{"dns": "dns", "email": "email", "uri": "uri"})
		t.accept("ssl_cert_login_san_index", "0")
	}
}

// translateDefinitions says what a new broker starts with: definitions, or else a first user and vhost.
func (t *translator) translateDefinitions() {
	t.accept("definitions.import_backend", "local_filesystem")
	t.accept("load_definitions", "none")
	if e, remote := t.take("definitions.https.url"); remote {
		t.refuse(e.origin)
	}
	for _, key := range []string{"definitions.local.path", "load_definitions", "management.load_definitions"} {
		if other, isSet := t.Settings["definitions"]; isSet && t.keys[key].value != "" && t.keys[key].value != other.Value {
			t.fail("%s differs from %s; name one file or directory", t.keys[key].origin, other.Origin)
		}
		t.rename("definitions", key)
	}
	if _, isSet := t.Settings["definitions"]; isSet {
		for _, key := range []string{"default_user", "default_pass", "default_vhost", "default_user_tags", "default_permissions"} {
			t.pass(key, "as in RabbitMQ, definitions take the place of the first user and vhost")
		}
		return
	}

	if e := t.keys["default_pass"]; strings.HasPrefix(e.value, "encrypted:") {
		t.refuse(e.origin)
	}
	t.rename("default-user", "default_user")
	t.rename("default-pass", "default_pass")
	t.rename("default-vhost", "default_vhost")
	for _, right := range []string{"configure", "write", "read", "1", "2", "3"} { // in Erlang they are a list
		t.accept("default_permissions."+right, ".*")
	}
	t.accept("default_user_tags.1", "administrator")
	// The first user is always an administrator, which includes the other three.
	if t.keys["default_user_tags.administrator"].value == "true" {
		t.take("default_user_tags.administrator", "default_user_tags.management", "default_user_tags.monitoring", "default_user_tags.policymaker")
	}
}
