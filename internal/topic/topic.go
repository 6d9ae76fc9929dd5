// Package topic has the rules of MQTT's topics and filters, and their forms as routing keys. It has no lock and no clock.
package topic

import (
	"bytes"
	"strings"
	"unicode/utf8"
)

// MaxBytes is the longest topic or filter.
const MaxBytes = 1<<16 - 1

// Valid reports whether messages can be published to a name.
func Valid(name []byte) bool {
	ascii := true
	for _, c := range name {
		if c == '+' || c == '#' || c == 0 {
			return false
		}
		ascii = ascii && c < utf8.RuneSelf
	}
	return len(name) > 0 && len(name) <= MaxBytes && (ascii || utf8.Valid(name))
}

// ValidFilter reports whether each wildcard is a whole level, and # the last.
func ValidFilter(filter string) bool {
	ended := false
	for level := range strings.SplitSeq(filter, "/") {
		if ended || len(level) > 1 && HasWildcard(level) {
			return false
		}
		ended = level == "#"
	}
	return filter != "" && len(filter) <= MaxBytes && utf8.ValidString(filter) && !strings.Contains(filter, "\x00")
}

// HasWildcard reports whether a filter can match more than one topic.
func HasWildcard(filter string) bool {
	return strings.Contains(filter, "+") || strings.Contains(filter, "#")
}

// Matches reports whether a valid filter matches a topic. One that starts with a wildcard matches none that starts with $.
func Matches(filter string, name []byte) bool {
	if isSystem(name) != isSystem(filter) {
		return false
	}
	for more := true; ; {
		level, filterRest, filterGoesOn := strings.Cut(filter, "/")
		if level == "#" || !more {
			return level == "#"
		}
		var word []byte
		if word, name, more = bytes.Cut(name, []byte("/")); level != "+" && level != string(word) {
			return false
		}
		if filter = filterRest; !filterGoesOn {
			return !more
		}
	}
}

func isSystem[T string | []byte](name T) bool { return len(name) > 0 && name[0] == '$' }

// AppendKey appends a topic or a filter as AMQP sees it.
func AppendKey[T string | []byte](dst []byte, name T) []byte { return translate(dst, name, &toKey) }

// AppendName appends the topic that a routing key stands for. It need not be valid.
func AppendName(dst, key []byte) []byte { return translate(dst, key, &toName) }

// SurvivesAsKey reports whether AppendName undoes AppendKey for a topic.
func SurvivesAsKey(name []byte) bool { return bytes.IndexByte(name, '.') < 0 }

// AppendWords appends a topic or a filter in a form for which AMQP's rules of matching give MQTT's results.
func AppendWords[T string | []byte](dst []byte, name T) []byte {
	if isSystem(name) {
		dst = append(dst, '$')
	}
	return translate(append(dst, '.'), name, &toWords)
}

var (
	toKey   = replacing("/+", ".*")
	toName  = replacing(".", "/")
	toWords = replacing("/.+*", "./*+")
)

func replacing(from, to string) (table [256]byte) {
	for i := range table {
		table[i] = byte(i)
	}
	for i := range len(from) {
		table[from[i]] = to[i]
	}
	return table
}

func translate[T string | []byte](dst []byte, text T, table *[256]byte) []byte {
	start := len(dst)
	dst = append(dst, text...)
	for i, c := range dst[start:] {
		dst[start+i] = table[c]
	}
	return dst
}
