package ctl

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// object is a JSON object of the API, whose fields depend on what was asked for.
type object = map[string]any

func (s *session) wantsJSON() bool { return s.Formatter == "json" }

func (s *session) informs() bool { return !s.Quiet && !s.Silent && !s.wantsJSON() }

// inform prints a line that -q, -s and the JSON formatter leave out.
func (s *session) inform(format string, args ...any) {
	if s.informs() {
		s.printLine(fmt.Sprintf(format, args...))
		_ = s.stdout.Flush()
	}
}

// print writes text that is safe already. The writer keeps its error for the last flush.
func (s *session) print(text string) { _, _ = s.stdout.WriteString(text) }

func (s *session) printLine(line string) { s.print(printable(line) + "\n") }

// warn prints a line to standard error, whatever the format.
func (s *session) warn(line string) { fmt.Fprintln(s.stderr, printable(line)) }

func (s *session) printJSON(value any) {
	s.answered = true
	s.print(toJSON(value) + "\n")
}

// printOK prints rabbitmqctl's JSON for a success, with any fields added.
func (s *session) printOK(fields object) error {
	overview, err := s.api.Overview(s.ctx)
	if err != nil {
		return err
	}
	if fields == nil {
		fields = object{}
	}
	fields["node"], fields["result"] = overview.Node, "ok"
	s.printJSON(fields)
	return nil
}

// printResult prints a command's outcome as a line of text, or as fields in JSON.
func (s *session) printResult(text string, fields object) error {
	if s.wantsJSON() {
		return s.printOK(fields)
	}
	s.printLine(text)
	return nil
}

// printMessage prints an outcome that is only text.
func (s *session) printMessage(format string, args ...any) error {
	text := fmt.Sprintf(format, args...)
	return s.printResult(text, object{"message": text})
}

// progress returns a bar on standard error, which shows only if a person is watching.
func (s *session) progress(total int64) *progressbar.ProgressBar {
	if !s.informs() || !term.IsTerminal(int(s.stderr.Fd())) {
		return progressbar.DefaultSilent(max(total, 1))
	}
	return progressbar.Default(max(total, 1))
}

// advance moves a bar, whose total grows if more turns up than was expected.
func advance(bar *progressbar.ProgressBar, done, total int64) {
	if total = max(total, done+1); total > bar.GetMax64() {
		bar.ChangeMax64(total)
	}
	_ = bar.Set64(done) // a bar that cannot be drawn is no reason to stop the work
}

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

// parseJSON decodes an argument, keeping its numbers as they were typed.
func parseJSON(what, text string, into any) error {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		return failf(exitData, "the %s is not valid: %v", what, err)
	}
	if strings.TrimSpace(text[decoder.InputOffset():]) != "" {
		return failf(exitData, "the %s has text after its JSON value", what)
	}
	return nil
}
