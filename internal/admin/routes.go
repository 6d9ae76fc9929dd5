package admin

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

type route struct {
	method string
	path   []string
	rule   rule
	handle func(*Server, *request) error
}

func on(pattern string, rule rule, handle func(*Server, *request) error) route {
	method, path, _ := strings.Cut(pattern, " /")
	return route{method, strings.Split(path, "/"), rule, handle}
}

func (route *route) String() string { return route.method + " /" + strings.Join(route.path, "/") }

// routes is searched in order. A {vhost} is looked up, and the caller's access to it checked, before any handler runs.
var routes = []route{
	on("GET /healthz", anybody, (*Server).checkReady),
	on("GET /livez", anybody, (*Server).checkAlive),
	on("GET /readyz", anybody, (*Server).checkInSync),
	on("POST /api/login", anybody, (*Server).login),
	on("GET /api/sign-in", anybody, (*Server).describeSignIn),
	on("POST /api/sign-in", anybody, (*Server).startSignIn),
	on("POST /api/sign-in-code", anybody, (*Server).finishSignIn),
	on("POST /api/logout", anybody, (*Server).logout),
	on("GET /api/whoami", management, (*Server).whoami),
	on("GET /metrics", monitoring, (*Server).metrics),
	on("GET /metrics/per-object", monitoring, (*Server).metrics),
	on("GET /metrics/detailed", monitoring, (*Server).metrics),
	on("GET /debug/pprof", administrator, (*Server).profile),
	on("GET /debug/pprof/{name}", administrator, (*Server).profile),

	on("GET /api/overview", management, (*Server).overview),
	on("GET /api/events", management, (*Server).listEvents),
	on("GET /api/events/{vhost}", observer, (*Server).listEvents),
	on("GET /api/attention", management, (*Server).attention),
	on("GET /api/version", management, (*Server).version),
	on("GET /api/cluster-name", management, (*Server).getClusterName),
	on("PUT /api/cluster-name", administrator, (*Server).putClusterName),
	on("GET /api/cluster", monitoring, (*Server).getCluster),
	on("POST /api/cluster/hand-over", administrator, (*Server).handOver),
	on("GET /api/nodes", monitoring, (*Server).listNodes),
	on("GET /api/nodes/{name}", monitoring, (*Server).getNode),
	on("PUT /api/nodes/{name}", administrator, (*Server).addNode),
	on("DELETE /api/nodes/{name}", administrator, (*Server).removeNode),
	on("PATCH /api/nodes/{name}", administrator, (*Server).tuneNode),
	on("GET /api/nodes/{name}/memory", monitoring, (*Server).getMemory),
	on("GET /api/nodes/{name}/memory/relative", monitoring, (*Server).getRelativeMemory),
	on("GET /api/extensions", management, (*Server).listExtensions),
	on("GET /api/auth/hash_password/{password}", administrator, (*Server).hashPassword),
	on("GET /api/feature-flags", management, (*Server).listFeatureFlags),
	on("PUT /api/feature-flags/{name}/enable", administrator, (*Server).enableFeatureFlag),
	on("GET /api/deprecated-features", management, (*Server).listDeprecatedFeatures),
	on("GET /api/deprecated-features/used", monitoring, (*Server).listUsedDeprecatedFeatures),

	on("GET /api/aliveness-test/{vhost}", management, (*Server).checkService),
	on("GET /api/healthchecks/node", management, (*Server).checkLocalAlarms),
	on("GET /api/health/checks/alarms", management, (*Server).checkAlarms),
	on("GET /api/health/checks/local-alarms", management, (*Server).checkLocalAlarms),
	on("GET /api/health/checks/virtual-hosts", management, (*Server).checkService),
	on("GET /api/health/checks/is-in-service", management, (*Server).checkService),
	on("GET /api/health/checks/ready-to-serve-clients", management, (*Server).checkReady),
	on("GET /api/health/checks/node-is-quorum-critical", management, (*Server).checkQuorum),
	on("GET /api/health/checks/metadata-store/initialized", management, (*Server).checkService),
	on("GET /api/health/checks/metadata-store/initialized/with-data", management, (*Server).checkService),
	on("GET /api/health/checks/reached-target-cluster-size", management, (*Server).checkSize),
	on("GET /api/health/checks/quorum-queues-without-elected-leaders/all-vhosts", management, (*Server).checkService),
	on("GET /api/health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}", observer, (*Server).checkService),
	on("GET /api/health/checks/below-node-connection-limit", management, (*Server).checkDescriptors),
	on("GET /api/health/checks/port-listener/{port}", management, (*Server).checkPort),
	on("GET /api/health/checks/protocol-listener/{protocols}", management, (*Server).checkProtocols),
	on("GET /api/health/checks/certificate-expiration/{within}/{unit}", management, (*Server).checkCertificate),

	on("GET /api/connections", management, (*Server).listConnections),
	on("GET /api/connections/username/{user}", management, (*Server).listConnections),
	on("DELETE /api/connections/username/{user}", management, (*Server).closeConnections),
	on("GET /api/connections/{connection}", management, (*Server).getConnection),
	on("DELETE /api/connections/{connection}", management, (*Server).closeConnections),
	on("GET /api/connections/{connection}/channels", management, (*Server).listChannels),
	on("GET /api/connections/{connection}/sessions", management, (*Server).listSessions),
	on("GET /api/vhosts/{vhost}/connections", observer, (*Server).listConnections),
	on("GET /api/vhosts/{vhost}/channels", observer, (*Server).listChannels),
	on("GET /api/channels", management, (*Server).listChannels),
	on("GET /api/channels/{name}", management, (*Server).getChannel),
	on("GET /api/consumers", management, (*Server).listConsumers),
	on("GET /api/consumers/{vhost}", management, (*Server).listConsumers),

	on("GET /api/exchanges", management, (*Server).listExchanges),
	on("GET /api/exchanges/{vhost}", management, (*Server).listExchanges),
	on("GET /api/exchanges/{vhost}/{name}", management, (*Server).getExchange),
	on("PUT /api/exchanges/{vhost}/{name}", management, (*Server).putExchange),
	on("DELETE /api/exchanges/{vhost}/{name}", management, (*Server).deleteExchange),
	on("GET /api/exchanges/{vhost}/{name}/bindings/source", management, (*Server).listBindingsFromExchange),
	on("GET /api/exchanges/{vhost}/{name}/bindings/destination", management, (*Server).listBindingsToExchange),
	on("POST /api/exchanges/{vhost}/{name}/publish", management, (*Server).publish),
	on("POST /api/exchanges/{vhost}/{name}/route", management, (*Server).testRoute),

	on("GET /api/queues", management, (*Server).listQueues),
	on("GET /api/queues/detailed", management, (*Server).listQueues),
	on("GET /api/queues/{vhost}", management, (*Server).listQueues),
	on("GET /api/queues/{vhost}/{name}", management, (*Server).getQueue),
	on("PUT /api/queues/{vhost}/{name}", management, (*Server).putQueue),
	on("PATCH /api/queues/{vhost}/{name}", management, (*Server).updateQueue),
	on("DELETE /api/queues/{vhost}/{name}", management, (*Server).deleteQueue),
	on("GET /api/queues/{vhost}/{name}/bindings", management, (*Server).listBindingsToQueue),
	on("DELETE /api/queues/{vhost}/{name}/contents", management, (*Server).purge),
	on("POST /api/queues/{vhost}/{name}/get", management, (*Server).get),
	on("GET /api/queues/{vhost}/{name}/messages", management, (*Server).browse),
	on("DELETE /api/queues/{vhost}/{name}/messages", management, (*Server).deleteMessages),
	on("POST /api/queues/{vhost}/{name}/replay", management, (*Server).replay),

	on("GET /api/bindings", management, (*Server).listBindings),
	on("GET /api/bindings/{vhost}", management, (*Server).listBindings),
	on("GET /api/bindings/{vhost}/e/{source}/{kind}/{name}", management, (*Server).listBindingsBetween),
	on("POST /api/bindings/{vhost}/e/{source}/{kind}/{name}", management, (*Server).bind),
	on("GET /api/bindings/{vhost}/e/{source}/{kind}/{name}/{key}", management, (*Server).getBinding),
	on("DELETE /api/bindings/{vhost}/e/{source}/{kind}/{name}/{key}", management, (*Server).unbind),

	on("GET /api/vhosts", management, (*Server).listVHosts),
	on("GET /api/vhosts/{vhost}", observer, (*Server).getVHost),
	on("PUT /api/vhosts/{name}", administrator, (*Server).putVHost),
	on("DELETE /api/vhosts/{vhost}", administrator, (*Server).deleteVHost),
	on("POST /api/vhosts/{vhost}/deletion/protection", administrator, (*Server).protectVHost),
	on("DELETE /api/vhosts/{vhost}/deletion/protection", administrator, (*Server).protectVHost),
	on("GET /api/vhost-limits", management, (*Server).listVHostLimits),
	on("GET /api/vhost-limits/{vhost}", observer, (*Server).listVHostLimits),
	on("GET /api/vhost-limits/{vhost}/{name}", observer, (*Server).getVHostLimit),
	on("PUT /api/vhost-limits/{vhost}/{name}", administrator, (*Server).editVHostLimit),
	on("DELETE /api/vhost-limits/{vhost}/{name}", administrator, (*Server).editVHostLimit),

	on("GET /api/users", administrator, (*Server).listUsers),
	on("GET /api/users/without-permissions", administrator, (*Server).listUsersWithoutPermissions),
	on("POST /api/users/bulk-delete", administrator, (*Server).deleteUsers),
	on("GET /api/users/{user}", administrator, (*Server).getUser),
	on("PUT /api/users/{user}", administrator, (*Server).putUser),
	on("POST /api/users/{user}/password", administrator, (*Server).generatePassword),
	on("DELETE /api/users/{user}", administrator, (*Server).deleteUser),
	on("GET /api/user-limits", administrator, (*Server).listUserLimits),
	on("GET /api/user-limits/{user}", administrator, (*Server).listUserLimits),
	on("GET /api/user-limits/{user}/{name}", administrator, (*Server).getUserLimit),
	on("PUT /api/user-limits/{user}/{name}", administrator, (*Server).editUserLimit),
	on("DELETE /api/user-limits/{user}/{name}", administrator, (*Server).editUserLimit),

	on("GET /api/permissions", administrator, (*Server).listPermissions),
	on("GET /api/users/{user}/permissions", administrator, (*Server).listPermissions),
	on("GET /api/vhosts/{vhost}/permissions", administrator, (*Server).listPermissions),
	on("GET /api/permissions/{vhost}/{user}", administrator, (*Server).getPermission),
	on("PUT /api/permissions/{vhost}/{user}", administrator, (*Server).putPermission),
	on("DELETE /api/permissions/{vhost}/{user}", administrator, (*Server).deletePermission),
	on("GET /api/topic-permissions", administrator, (*Server).listTopicPermissions),
	on("GET /api/users/{user}/topic-permissions", administrator, (*Server).listTopicPermissions),
	on("GET /api/vhosts/{vhost}/topic-permissions", administrator, (*Server).listTopicPermissions),
	on("GET /api/topic-permissions/{vhost}/{user}", administrator, (*Server).listTopicPermissions),
	on("PUT /api/topic-permissions/{vhost}/{user}", administrator, (*Server).putTopicPermission),
	on("DELETE /api/topic-permissions/{vhost}/{user}", administrator, (*Server).deleteTopicPermissions),
	on("GET /api/topic-permissions/{vhost}/{user}/{name}", administrator, (*Server).getTopicPermission),
	on("PUT /api/topic-permissions/{vhost}/{user}/{name}", administrator, (*Server).putTopicPermission),
	on("DELETE /api/topic-permissions/{vhost}/{user}/{name}", administrator, (*Server).deleteTopicPermissions),

	on("GET /api/policies", management, policies.list),
	on("GET /api/policies/{vhost}", management, policies.list),
	on("GET /api/policies/{vhost}/{name}", policymaker, policies.get),
	on("PUT /api/policies/{vhost}/{name}", policymaker, policies.put),
	on("DELETE /api/policies/{vhost}/{name}", policymaker, policies.delete),
	on("GET /api/operator-policies", management, operatorPolicies.list),
	on("GET /api/operator-policies/{vhost}", management, operatorPolicies.list),
	on("GET /api/operator-policies/{vhost}/{name}", administrator, operatorPolicies.get),
	on("PUT /api/operator-policies/{vhost}/{name}", administrator, operatorPolicies.put),
	on("DELETE /api/operator-policies/{vhost}/{name}", administrator, operatorPolicies.delete),

	on("GET /api/parameters", policymaker, (*Server).listParameters),
	on("GET /api/parameters/{component}", policymaker, (*Server).listParameters),
	on("GET /api/parameters/{component}/{vhost}", policymaker, (*Server).listParameters),
	on("GET /api/parameters/{component}/{vhost}/{name}", policymaker, (*Server).getParameter),
	on("PUT /api/parameters/{component}/{vhost}/{name}", policymaker, (*Server).putParameter),
	on("DELETE /api/parameters/{component}/{vhost}/{name}", policymaker, (*Server).deleteParameter),
	on("GET /api/global-parameters", policymaker, (*Server).listGlobalParameters),
	on("GET /api/global-parameters/{name}", policymaker, (*Server).getGlobalParameter),
	on("PUT /api/global-parameters/{name}", policymaker, (*Server).putGlobalParameter),
	on("DELETE /api/global-parameters/{name}", policymaker, (*Server).deleteParameter),

	on("GET /api/shovels", management, (*Server).listShovels),
	on("GET /api/shovels/{vhost}", observer, (*Server).listShovels),
	on("GET /api/shovels/vhost/{vhost}/{name}", observer, (*Server).getShovel),
	on("DELETE /api/shovels/vhost/{vhost}/{name}", policymaker, (*Server).deleteShovel),
	on("DELETE /api/shovels/vhost/{vhost}/{name}/restart", policymaker, (*Server).restartShovel),
	on("POST /api/shovels/vhost/{vhost}/{name}/pause", policymaker, (*Server).pauseShovel),
	on("POST /api/shovels/vhost/{vhost}/{name}/resume", policymaker, (*Server).resumeShovel),

	on("GET /api/federation-links", management, (*Server).listLinks),
	on("GET /api/federation-links/state/down", management, (*Server).listDownLinks),
	on("GET /api/federation-links/{vhost}", observer, (*Server).listLinks),
	on("GET /api/federation-links/{vhost}/state/down", observer, (*Server).listDownLinks),
	on("DELETE /api/federation-links/vhost/{vhost}/{id}/{node}/restart", policymaker, (*Server).restartLink),
	on("POST /api/parameters/federation-upstream/{vhost}/{name}/pause", policymaker, (*Server).pauseUpstream),
	on("POST /api/parameters/federation-upstream/{vhost}/{name}/resume", policymaker, (*Server).resumeUpstream),

	on("GET /api/backup", administrator, (*Server).backup),
	on("GET /api/definitions", administrator, (*Server).exportDefinitions),
	on("GET /api/definitions/{vhost}", administrator, (*Server).exportDefinitions),
	on("POST /api/check-definitions", administrator, (*Server).checkDefinitions),
	on("POST /api/definitions", administrator, (*Server).importDefinitions),
	on("POST /api/definitions/{vhost}", administrator, (*Server).importDefinitions),
}

// Routes returns every route, in the form "GET /api/queues/{vhost}".
func Routes() (patterns []string) {
	for _, route := range routes {
		patterns = append(patterns, route.String())
	}
	return patterns
}

// splitPath splits before it decodes and cleans nothing, because a name may be "/" or "..".
// That is why http.ServeMux cannot do the routing.
func splitPath(u *url.URL) []string {
	escaped := cmp.Or(u.RawPath, u.EscapedPath())
	path := strings.Split(strings.TrimSuffix(strings.TrimPrefix(escaped, "/"), "/"), "/")
	for i := range path {
		path[i], _ = url.PathUnescape(path[i]) // net/http has refused a path with a bad escape
	}
	return path
}

func ownsPath(path []string) bool {
	return slices.ContainsFunc(routes, func(r route) bool { return r.path[0] == path[0] })
}

func (route *route) matches(path []string) bool {
	return slices.EqualFunc(route.path, path, func(want, got string) bool { return want[0] == '{' || want == got })
}

// match finds the request's route, and fills in the values of its wildcards.
func (r *request) match(path []string) (*route, error) {
	var allowed []string
	for i := range routes {
		route := &routes[i]
		if !route.matches(path) {
			continue
		}
		if route.method != r.Method && (route.method != http.MethodGet || r.Method != http.MethodHead) {
			allowed = append(allowed, route.method)
			continue
		}
		r.route, r.names = route, make(map[string]string)
		for i, segment := range route.path {
			if segment[0] == '{' {
				r.names[segment[1:len(segment)-1]] = path[i]
			}
		}
		return route, nil
	}
	if allowed == nil {
		return nil, errNotFound
	}
	r.response.Header().Set("Allow", strings.Join(allowed, ", "))
	return nil, &failure{http.StatusMethodNotAllowed, "method_not_allowed", "Use " + strings.Join(allowed, " or ")}
}
