//go:build root

package image

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/leveretmq/leveret"
)

func render(t *testing.T, values string) (string, error) {
	path := filepath.Join(directory(t, 0, 0o700, "values.yaml", values), "values.yaml")
	output, err := exec.Command("helm", "template", "shop", "../../packaging/chart/leveret", "--values", path).CombinedOutput()
	return string(output), err
}

func TestChartsSettingsAndProbeWorkInTheImage(t *testing.T) {
	manifests, err := render(t, `
definitionsSecret: shop
settings: {channel-max: 100, max-message-size: 67108864, default-vhost: 'a "b" <c>', loopback-users: [ann, bob]}`)
	must(t, err)
	var settings string
	must(t, json.Unmarshal([]byte(regexp.MustCompile(`leveret.toml: (".*")`).FindStringSubmatch(manifests)[1]), &settings))

	// Kubernetes mounts a secret's files as links into a hidden directory.
	secret := directory(t, 0, 0o755, "..now/shop.json", `{"vhosts": [{"name": "imported"}]}`)
	must(t, os.Symlink("..now", filepath.Join(secret, "..data")))
	must(t, os.Symlink("..data/shop.json", filepath.Join(secret, "shop.json")))
	for _, point := range []string{"etc/leveret", "etc/leveret-definitions"} {
		must(t, os.MkdirAll(filepath.Join(os.Getenv(rootVariable), point), 0o755))
	}
	c := up(t, service{
		environment:      []string{"LEVERET_CONFIG=/etc/leveret/leveret.toml", "LEVERET_DEFAULT_USER=admin", "LEVERET_DEFAULT_PASS=secret"},
		volumes:          map[string]string{"/etc/leveret": directory(t, 0, 0o755, "leveret.toml", settings), "/etc/leveret-definitions": secret},
		dropCapabilities: true,
	})
	conn, err := amqp.DialConfig("amqp://admin:secret@"+outside, amqp.Config{Vhost: `a "b" <c>`})
	must(t, err)
	defer conn.Close()
	vhosts, err := c.exec("leveretctl", "list_vhosts")
	must(t, err)
	if conn.Config.ChannelMax != 100 || !strings.Contains(vhosts, "imported") {
		t.Errorf("channel-max is %d, and the vhosts are %q", conn.Config.ChannelMax, vhosts)
	}
	probes := regexp.MustCompile(`httpGet: {path: (\S+), port: http,`).FindAllStringSubmatch(manifests, -1)
	if len(probes) != 3 {
		t.Errorf("the probes are %q", probes)
	}
	for _, probe := range probes {
		expectOK(t, "http://"+outside+":15672"+probe[1])
	}
}

func expectOK(t *testing.T, url string) {
	t.Helper()
	response, err := http.Get(url)
	must(t, err)
	must(t, response.Body.Close())
	if response.StatusCode != http.StatusOK {
		t.Errorf("%s answered %s", url, response.Status)
	}
}

func TestChartFollowsItsValues(t *testing.T) {
	for phrase, values := range map[string]string{
		"kind: ServiceMonitor":        "serviceMonitor: {enabled: true}",
		"name: amqps, port: 5671":     "tlsSecret: mine",
		`{name: "mine", key: passwor`: "auth: {existingSecret: mine}",
		`password: "c2VjcmV0"`:        "auth: {password: secret}",
		"kind: PodDisruptionBudget":   "replicas: 3",
		"path: /livez, port: metrics": "replicas: 3",
		"requiredDuringScheduling":    "replicaCount: 3",
		`secretName: "ours"`:          "{replicas: 3, clusterSecret: ours}",
		",shop-leveret-2=shop-leveret-2.shop-leveret-headless.default.svc:5679\"": "{replicas: 3, replicaCount: 1}",
		"replicas: 0": "replicaCount: 0",
	} {
		plain, _ := render(t, "")
		changed, err := render(t, values)
		if err != nil || strings.Contains(plain, phrase) || !strings.Contains(changed, phrase) {
			t.Errorf("%q should come with %q, and only then:\n%s", phrase, values, changed)
		}
		if !strings.Contains(changed, `image: "leveret:`+leveret.Version+`"`) {
			t.Errorf("the chart's appVersion is not %s", leveret.Version)
		}
	}
}

func TestChartRefusesWhatItCannotDo(t *testing.T) {
	for values, phrase := range map[string]string{
		"replicas: 2":                            "an even number",
		"{replicas: 3, replicaCount: 5}":         "not both",
		"replica: 3":                             "replica",
		"settings: {node: n0}":                   "settings.node",
		"auth: {password: a, existingSecret: b}": "not both",
		"settings: {data-dir: /data}":            "settings.data-dir",
	} {
		if output, err := render(t, values); err == nil || !strings.Contains(output, phrase) {
			t.Errorf("%q should be refused with %q, and gave:\n%s", values, phrase, output)
		}
	}
}
