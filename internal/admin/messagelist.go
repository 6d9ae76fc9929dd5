package admin

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/leveretmq/leveret/internal/message"
)

const (
	payloadPieceBytes = 32 << 10
	// writePatience is how long a caller may leave a piece unread. The message's memory is held meanwhile.
	writePatience = 10 * time.Second
)

// messageList sends a JSON array of messages as they come, so that only one is held at a time.
type messageList struct {
	request *request
	format  payloadFormat
	columns columns // of each message
	opening string

	out   *bufio.Writer // nil until the answer has begun. Its first error is returned by every later call.
	count int
	bytes int // of the bodies and properties shown
}

// Write gives the caller a limited time for each piece.
func (l *messageList) Write(piece []byte) (int, error) {
	control := http.NewResponseController(l.request.response)
	_ = control.SetWriteDeadline(time.Now().Add(writePatience)) // every response of net/http takes one
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	n, err := l.request.response.Write(piece)
	return n, errors.Join(err, control.Flush())
}

func (l *messageList) begin() {
	if l.out == nil {
		l.request.begin(http.StatusOK)
		l.out = bufio.NewWriterSize(l, payloadPieceBytes)
		_, _ = l.out.WriteString(l.opening)
	}
}

// add sends a message with some fields of the caller's.
func (l *messageList) add(m *message.Message, fields object) error {
	body, isText := l.format.cut(m.Body)
	fields["exchange"], fields["routing_key"] = string(m.Exchange), string(m.RoutingKey)
	fields["properties"], fields["payload_bytes"], fields["payload_encoding"] = describeProperties(m.Properties), len(m.Body), "base64"
	if isText {
		fields["payload_encoding"] = "string"
	}
	encoded, err := json.Marshal(l.columns.pick(fields))
	if err != nil {
		return err
	}
	l.begin()
	if l.count > 0 {
		_ = l.out.WriteByte(',')
	}
	l.count, l.bytes = l.count+1, l.bytes+len(body)+len(m.Properties)
	if !l.columns.wants("payload") {
		_, err = l.out.Write(encoded)
		return err
	}
	_, _ = l.out.Write(encoded[:len(encoded)-1])
	if len(fields) > 0 {
		_ = l.out.WriteByte(',')
	}
	_, _ = l.out.WriteString(`"payload":"`)
	if isText {
		l.writeText(body)
	} else {
		encoder := base64.NewEncoder(base64.StdEncoding, l.out)
		_, _ = encoder.Write(body)
		_ = encoder.Close()
	}
	_, err = l.out.WriteString(`"}`)
	return err
}

// writeText escapes valid UTF-8 a piece at a time.
func (l *messageList) writeText(text []byte) {
	for len(text) > 0 {
		end := min(len(text), payloadPieceBytes)
		for end < len(text) && !utf8.RuneStart(text[end]) {
			end--
		}
		quoted, _ := json.Marshal(string(text[:end])) // a string always encodes
		if _, err := l.out.Write(quoted[1 : len(quoted)-1]); err != nil {
			return
		}
		text = text[end:]
	}
}

// flush sends what has been added.
func (l *messageList) flush() error {
	if l.out == nil {
		return nil
	}
	return l.out.Flush()
}

// end closes the answer. After an error it cuts off one that has begun, so that no caller takes a part for the whole.
func (l *messageList) end(closing string, err error) error {
	switch {
	case err == nil:
		l.begin()
		_, _ = l.out.WriteString(closing)
		_ = l.out.Flush() // nobody is left to tell of a failure
	case l.out != nil:
		panic(http.ErrAbortHandler)
	}
	return err
}
