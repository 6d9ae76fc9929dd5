package migrate

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"

	"github.com/leveretmq/leveret/internal/definitions"
)

// copiedParameter is the destination's global parameter that says what earlier runs have copied.
const copiedParameter = "migrated-definitions"

// replaceable are the sections whose entries an import replaces.
var replaceable = []string{"users", "vhosts", "permissions", "topic_permissions", "policies", "parameters", "global_parameters"}

// copied has a fingerprint of each entry as the source had it when it was last copied.
type copied map[string]string

func (c copied) parameter() object { return object{"name": copiedParameter, "value": maps.Clone(c)} }

func identify(section string, entry object) string {
	parts := []string{section}
	for _, field := range []string{"vhost", "component", "name", "user", "exchange"} {
		parts = append(parts, text(entry, field))
	}
	return digest(encode(parts), 8)
}

// fingerprint is short and leaves out the passwords in URIs, so that no guess at a password can be checked against it.
func (p *Plan) fingerprint(entry object) string {
	if component := text(entry, "component"); definitions.Connects(component) {
		return digest(encode([]any{p.source.overview.ClusterName, definitions.Redact(component, encode(entry["value"]))}), 4)
	}
	return digest(encode(entry), 4)
}

func digest(data []byte, bytes int) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:bytes])
}

// skipCopied takes out what has not changed at the source since it was copied, so that what was changed
// or deleted at the destination meanwhile stays so. It returns the record to keep for the next run.
func (p *Plan) skipCopied() copied {
	record := copied{}
	if saved := p.destination.definitions.index("global_parameters")[name{name: copiedParameter}]; saved != nil {
		_ = decode(saved["value"], &record) // what cannot be read is copied again
	}
	p.keepOwnUpstreams(record)
	vhosts := p.destination.definitions.index("vhosts")
	skipped := export{}
	for _, section := range replaceable {
		for _, entry := range p.definitions.remove(section, func(entry object) bool {
			vhost := text(entry, "vhost")
			if section == "vhosts" {
				vhost = text(entry, "name")
			}
			// A vhost that was deleted at the destination starts afresh.
			return record[identify(section, entry)] == p.fingerprint(entry) && (vhost == "" || vhosts[name{name: vhost}] != nil)
		}) {
			skipped.add(section, entry)
		}
	}
	if len(skipped) > 0 {
		p.step("Keep as they are at the destination %s, which an earlier run copied and the source has not changed since.", skipped.counts())
	}
	p.dropDeletedUsers(skipped.index("users"))
	for _, section := range replaceable {
		for _, entry := range p.definitions.entries(section) {
			record[identify(section, entry)] = p.fingerprint(entry)
		}
	}
	return record
}

// dropDeletedUsers leaves out the permissions of users who were copied before and are gone from the destination.
func (p *Plan) dropDeletedUsers(copiedBefore map[name]object) {
	present := p.destination.definitions.index("users")
	var names []string
	for _, section := range []string{"permissions", "topic_permissions"} {
		for _, entry := range p.definitions.remove(section, func(entry object) bool {
			user := name{name: text(entry, "user")}
			return copiedBefore[user] != nil && present[user] == nil
		}) {
			names = append(names, name{text(entry, "vhost"), text(entry, "user")}.String())
		}
	}
	p.leaveAll("The permissions of users who were deleted at the destination", names)
}
