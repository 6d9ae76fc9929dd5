package admin

import (
	"errors"
	"unicode/utf8"

	"github.com/leveretmq/leveret/internal/definitions"
)

// payloadFormat says how bodies are shown.
type payloadFormat struct {
	Encoding string             `json:"encoding"`
	Truncate definitions.Number `json:"truncate"`
}

func (f payloadFormat) check() error {
	if f.Encoding != "auto" && f.Encoding != "base64" {
		return errors.New("encoding must be auto or base64")
	}
	if f.Truncate < 0 {
		return errors.New("truncate must not be negative")
	}
	return nil
}

// cut returns the part of a body that is shown, and whether as text.
func (f payloadFormat) cut(whole []byte) (body []byte, isText bool) {
	body = whole[:min(len(whole), int(f.Truncate))]
	if f.Encoding != "auto" {
		return body, false
	}
	// A cut must not turn text into binary by splitting a character.
	for end := len(body); end > 0 && end < len(whole) && len(body)-end < utf8.UTFMax; end-- {
		if utf8.Valid(body[:end]) {
			return body[:end], true
		}
	}
	return body, utf8.Valid(body)
}
