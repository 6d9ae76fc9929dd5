package ctl

import (
	"bufio"
	"encoding/json"
	"io"
	"strings"
)

// readLine reads one line of standard input, without its ending.
func (s *session) readLine() (string, error) {
	line, err := bufio.NewReader(s.stdin).ReadString('\n')
	if err == io.EOF {
		err = nil
	}
	return strings.TrimRight(line, "\r\n"), err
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
