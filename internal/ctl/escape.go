package ctl

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// unsafeForTerminal reports whether a character could move the cursor, start an escape sequence or reorder the line.
func unsafeForTerminal(r rune) bool {
	return unicode.IsControl(r) || (r > unicode.MaxLatin1 && unicode.Is(unicode.Bidi_Control, r))
}

// printable writes control characters and invalid UTF-8 as octal escapes, as rabbitmqctl does.
func printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, unsafeForTerminal) {
		return text
	}
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unsafeForTerminal(r) || (r == utf8.RuneError && size == 1) {
			for _, b := range []byte(text[:size]) {
				fmt.Fprintf(&out, `\%03o`, b)
			}
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

// toJSON encodes, on one line, a value that came from JSON or is built of plain types.
func toJSON(value any) string {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return printableJSON(strings.TrimSuffix(encoded.String(), "\n"))
}

// printableJSON escapes the control characters that JSON allows in strings. The value stays the same.
func printableJSON(text string) string {
	allowedRaw := func(r rune) bool { return r >= ' ' && unsafeForTerminal(r) }
	if !strings.ContainsFunc(text, allowedRaw) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if allowedRaw(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
