package relay

import (
	"encoding/json"
	"net/url"

	"github.com/leveretmq/leveret/internal/amqpclient"
)

// Redact returns a parameter's value without the passwords in the URIs under keys. What it cannot read it leaves out.
func Redact(value json.RawMessage, keys ...string) json.RawMessage {
	var fields map[string]json.RawMessage
	if json.Unmarshal(value, &fields) != nil {
		return json.RawMessage("{}")
	}
	for _, key := range keys {
		uris, isList := readURIs(fields[key])
		for i := range uris {
			uris[i] = redactURI(uris[i])
		}
		switch {
		case isList:
			fields[key], _ = json.Marshal(uris)
		case len(uris) == 1:
			fields[key], _ = json.Marshal(uris[0])
		default:
			delete(fields, key)
		}
	}
	redacted, _ := json.Marshal(fields) // all of it has just been JSON
	return redacted
}

func redactURI(text string) string {
	u, err := amqpclient.SplitURI(text)
	if err != nil {
		return "(invalid URI)"
	}
	shown := u.Scheme + "://"
	if u.User != nil {
		shown += url.User(u.User.Username()).String() + "@"
	}
	shown += u.Host + u.EscapedPath()
	query := u.Query()
	if query.Del("password"); len(query) > 0 { // RabbitMQ's passphrase of a key file
		shown += "?" + query.Encode()
	}
	return shown
}
