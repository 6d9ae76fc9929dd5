package ctl

import "fmt"

// object is a JSON object of the API, whose fields depend on what was asked for.
type object = map[string]any

func (s *session) wantsJSON() bool { return s.Formatter == "json" }

func (s *session) informs() bool { return !s.Quiet && !s.Silent && !s.wantsJSON() }

// inform prints a line that -q, -s and the JSON formatter leave out.
func (s *session) inform(format string, args ...any) {
	if s.informs() {
		s.printLinef(format, args...)
		_ = s.stdout.Flush()
	}
}

// print writes text that is safe already. The writer keeps its error for the last flush.
func (s *session) print(text string) { _, _ = s.stdout.WriteString(text) }

func (s *session) printLine(line string) { s.print(printable(line) + "\n") }

func (s *session) printLinef(format string, args ...any) { s.printLine(fmt.Sprintf(format, args...)) }

func (s *session) printHeading(title string) { s.print("\n" + title + "\n\n") }

// warn prints a line to standard error, whatever the format.
func (s *session) warn(line string) { fmt.Fprintln(s.stderr, printable(line)) }

func (s *session) printJSON(value any) {
	s.answered = true
	s.print(toJSON(value) + "\n")
}

// printOK prints rabbitmqctl's JSON for a success, with any fields added.
func (s *session) printOK(fields object) error {
	overview, err := s.api.Overview(s.ctx)
	if isUnavailable(err) {
		var c clusterInfo
		c, err = s.cluster()
		overview.Node = c.Node
	}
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

// printValue is printResult for one value. Its JSON names no node, so it asks no broker.
func (s *session) printValue(field, value string) {
	if s.wantsJSON() {
		s.printJSON(object{"result": "ok", field: value})
	} else {
		s.printLine(value)
	}
}
